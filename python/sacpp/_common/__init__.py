"""What every job shares: arguments, errors, tables of results and plots."""
