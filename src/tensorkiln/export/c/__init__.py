"""Compile ahead of time, to one header and one object file that need only libc, libm and pthreads."""
