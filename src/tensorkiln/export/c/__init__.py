"""Compiles ahead of time, to one header and one object file that need only libc, libm and pthreads.

`api` is `compile_aot`, and `config` reads tfcompile's configs. Both make a request for `library`, which compiles a
program for each version of the model and each CPU that `cpus` chooses. It joins them with the weights and with the
exported functions, which `c_api` emits over the memory that `instance` lays out. `header` declares those functions and
wraps them in a C++ class, with `names` for users' text. `api` writes the files, and may link them.
"""
