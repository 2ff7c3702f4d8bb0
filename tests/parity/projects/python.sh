# shellcheck shell=bash
# expect: 1 passed
mkdir dep
cat >dep/twice.c <<'END'
#include <Python.h>
static PyObject* twice(PyObject* self, PyObject* n) { return PyNumber_Add(n, n); }
static PyMethodDef methods[] = {{"twice", twice, METH_O}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "twice", 0, -1, methods};
PyMODINIT_FUNC PyInit_twice(void) { return PyModule_Create(&module); }
END
cat >dep/setup.py <<'END'
from setuptools import Extension, setup
setup(name="twice", version="1.0", ext_modules=[Extension("twice", ["twice.c"])])
END
cat >test_app.py <<'END'
from multiprocessing import Pool
from twice import twice
def test_twice():
    assert Pool(2).map(twice, [1, 21]) == [2, 42]
END
/usr/bin/python3 -m venv --system-site-packages venv
venv/bin/pip wheel --no-index --no-build-isolation --wheel-dir wheels ./dep
venv/bin/pip install --no-index --find-links wheels twice
venv/bin/python -m pytest test_app.py
