# Written by generate/write_stubs.py.
# fmt: off
# ruff: noqa
from tensorkiln import errors as errors
from tensorkiln import extensions as extensions
from tensorkiln import math as math
from tensorkiln import nn as nn
from tensorkiln import raw_ops as raw_ops
from tensorkiln.model.model import Model as Model
from tensorkiln.model.signature import Signature as Signature
from tensorkiln.model.inputs import TensorSpec as TensorSpec
from tensorkiln.runtime.devices.logical import add_cpu as add_cpu
from tensorkiln.scoring.api import batch as batch
from tensorkiln.export.c.api import compile_aot as compile_aot
from tensorkiln.distributed.tasks import connect as connect
from tensorkiln.runtime.devices import devices as devices
from tensorkiln.model.opening import load as load
from tensorkiln.quantization.api import quantize as quantize
from tensorkiln.export.saved_model import save as save
from tensorkiln.runtime.queues import sync as sync
from tensorkiln.eager.library import FunctionLibrary as FunctionLibrary
from tensorkiln.eager.parallel import ParallelDevice as ParallelDevice
from tensorkiln.eager.tensors import Tensor as Tensor
from tensorkiln.eager.variables import Variable as Variable
from tensorkiln.eager.arithmetic import abs as abs
from tensorkiln.eager.arithmetic import add as add
from tensorkiln.eager.arithmetic import add_n as add_n
from tensorkiln.eager.parallel import all_reduce as all_reduce
from tensorkiln.eager.arithmetic import argmax as argmax
from tensorkiln.eager.arithmetic import argmin as argmin
from tensorkiln.eager.arrays import broadcast_to as broadcast_to
from tensorkiln.eager.arithmetic import cast as cast
from tensorkiln.eager.arithmetic import clip_by_value as clip_by_value
from tensorkiln.eager.arrays import concat as concat
from tensorkiln.eager.control import cond as cond
from tensorkiln.eager.arrays import constant as constant
from tensorkiln.eager.arrays import convert_to_tensor as convert_to_tensor
from tensorkiln.eager.arithmetic import cos as cos
from tensorkiln.eager.arithmetic import cumsum as cumsum
from tensorkiln.eager.gradients import custom_gradient as custom_gradient
from tensorkiln.eager.scopes import device as device
from tensorkiln.eager.arithmetic import divide as divide
from tensorkiln.eager.arithmetic import einsum as einsum
from tensorkiln.eager.arrays import ensure_shape as ensure_shape
from tensorkiln.eager.arithmetic import equal as equal
from tensorkiln.eager.arithmetic import exp as exp
from tensorkiln.eager.arrays import expand_dims as expand_dims
from tensorkiln.eager.arrays import fill as fill
from tensorkiln.eager.arithmetic import floor as floor
from tensorkiln.eager.functions import function as function
from tensorkiln.eager.arrays import gather as gather
from tensorkiln.eager.arrays import gather_nd as gather_nd
from tensorkiln.eager.gradients import grad as grad
from tensorkiln.eager.arithmetic import greater as greater
from tensorkiln.eager.arithmetic import greater_equal as greater_equal
from tensorkiln.eager.arrays import identity as identity
from tensorkiln.eager.arithmetic import less as less
from tensorkiln.eager.arithmetic import less_equal as less_equal
from tensorkiln.eager.arithmetic import log as log
from tensorkiln.eager.arithmetic import logical_and as logical_and
from tensorkiln.eager.arithmetic import logical_not as logical_not
from tensorkiln.eager.arithmetic import logical_or as logical_or
from tensorkiln.eager.arithmetic import matmul as matmul
from tensorkiln.eager.arithmetic import maximum as maximum
from tensorkiln.eager.arithmetic import minimum as minimum
from tensorkiln.eager.arithmetic import multiply as multiply
from tensorkiln.eager.arithmetic import negative as negative
from tensorkiln.eager.arithmetic import not_equal as not_equal
from tensorkiln.eager.arrays import one_hot as one_hot
from tensorkiln.eager.arrays import ones as ones
from tensorkiln.eager.arrays import ones_like as ones_like
from tensorkiln.eager.arrays import pad as pad
from tensorkiln.eager.arithmetic import pow as pow
from tensorkiln.eager.arrays import range as range
from tensorkiln.eager.arrays import rank as rank
from tensorkiln.eager.arithmetic import reduce_all as reduce_all
from tensorkiln.eager.arithmetic import reduce_any as reduce_any
from tensorkiln.eager.arithmetic import reduce_logsumexp as reduce_logsumexp
from tensorkiln.eager.arithmetic import reduce_max as reduce_max
from tensorkiln.eager.arithmetic import reduce_mean as reduce_mean
from tensorkiln.eager.arithmetic import reduce_min as reduce_min
from tensorkiln.eager.arithmetic import reduce_prod as reduce_prod
from tensorkiln.eager.arithmetic import reduce_sum as reduce_sum
from tensorkiln.eager.replicas import replicate as replicate
from tensorkiln.eager.arrays import reshape as reshape
from tensorkiln.eager.arrays import reverse as reverse
from tensorkiln.eager.arithmetic import round as round
from tensorkiln.eager.arithmetic import rsqrt as rsqrt
from tensorkiln.eager.arrays import shape as shape
from tensorkiln.eager.arithmetic import sigmoid as sigmoid
from tensorkiln.eager.arithmetic import sign as sign
from tensorkiln.eager.arithmetic import sin as sin
from tensorkiln.eager.arrays import size as size
from tensorkiln.eager.arrays import split as split
from tensorkiln.eager.arithmetic import sqrt as sqrt
from tensorkiln.eager.arithmetic import square as square
from tensorkiln.eager.arrays import squeeze as squeeze
from tensorkiln.eager.arrays import stack as stack
from tensorkiln.eager.gradients import stop_gradient as stop_gradient
from tensorkiln.eager.arithmetic import subtract as subtract
from tensorkiln.eager.arithmetic import tanh as tanh
from tensorkiln.eager.arrays import tile as tile
from tensorkiln.eager.arrays import transpose as transpose
from tensorkiln.eager.arrays import unstack as unstack
from tensorkiln.eager.gradients import value_and_grad as value_and_grad
from tensorkiln.eager.gradients import vjp as vjp
from tensorkiln.eager.arrays import where as where
from tensorkiln.eager.control import while_loop as while_loop
from tensorkiln.eager.arrays import zeros as zeros
from tensorkiln.eager.arrays import zeros_like as zeros_like
from tensorkiln.ir.dtypes import DType

__version__: str
bfloat16: DType
bool: DType
complex64: DType
complex128: DType
float16: DType
float32: DType
float64: DType
int8: DType
int16: DType
int32: DType
int64: DType
string: DType
uint8: DType
uint16: DType
uint32: DType
uint64: DType
