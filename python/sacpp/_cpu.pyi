runnable: list[str]
