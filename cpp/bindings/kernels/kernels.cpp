// The kernels for one instruction set, as a module whose `table` is their KernelTable. Each is a
// library of its own: linked together they would share Eigen's inline functions, and the baseline
// would end up calling AVX code.

#include <Python.h>

#include "sacpp/detail/kernels/compiled.hpp"

PyMODINIT_FUNC SACPP_INIT() {
  static sacpp::detail::KernelTable table = sacpp::detail::kernels::compiled();
  static PyModuleDef definition{
      PyModuleDef_HEAD_INIT, SACPP_NAME, nullptr, -1, nullptr, nullptr, nullptr, nullptr, nullptr};
  PyObject* module = PyModule_Create(&definition);
  if (module == nullptr) return nullptr;
  PyObject* capsule = PyCapsule_New(&table, nullptr, nullptr);
  if (PyModule_AddObjectRef(module, "table", capsule) < 0) Py_CLEAR(module);
  Py_XDECREF(capsule);
  return module;
}
