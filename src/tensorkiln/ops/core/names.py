"""The names of the ops and attributes that mean something to the compiler, beyond those in TensorFlow's signatures."""

GRADIENT, CUSTOM_GRADIENT = "_Gradient", "_CustomGradient"
DIFFERENTIATION = frozenset({GRADIENT, CUSTOM_GRADIENT})  # the ops with a region that are not control flow

DEVICE = "_device"  # names an op's device, where the user asked for one
VIRTUAL_DEVICE = "REPLICA"  # as the value of `DEVICE`: whichever device the replica runs on
MODEL = "_model"  # in a trace, says which model a host op came from, and so what it may read
OUTSIDE_COMPILATION = "_xla_outside_compilation"  # marks an op that the user wants on the host
# Marks control flow that TensorFlow runs with `Switch`, which takes only a scalar condition.
SWITCHED = "_lower_using_switch_merge"
# Marks a call that TensorFlow compiles with XLA, and then the ops inlined from it whose results depend on that.
JIT_COMPILED = "_XlaMustCompile"
