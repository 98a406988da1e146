# Written by tools/write_stubs.py.
# fmt: off
# ruff: noqa
from tensorkiln import errors as errors
from tensorkiln import extensions as extensions
from tensorkiln import math as math
from tensorkiln import nn as nn
from tensorkiln import raw_ops as raw_ops
from tensorkiln.aot.api import compile_aot as compile_aot
from tensorkiln.distributed.tasks import connect as connect
from tensorkiln.frontend.export import save as save
from tensorkiln.frontend.inputs import TensorSpec as TensorSpec
from tensorkiln.frontend.model import Model as Model
from tensorkiln.frontend.model import load as load
from tensorkiln.frontend.placement.parallel import ParallelDevice as ParallelDevice
from tensorkiln.frontend.placement.parallel import all_reduce as all_reduce
from tensorkiln.frontend.placement.replicas import replicate as replicate
from tensorkiln.frontend.placement.scopes import device as device
from tensorkiln.frontend.signature import Signature as Signature
from tensorkiln.frontend.tracing.arithmetic import abs as abs
from tensorkiln.frontend.tracing.arithmetic import add as add
from tensorkiln.frontend.tracing.arithmetic import add_n as add_n
from tensorkiln.frontend.tracing.arithmetic import argmax as argmax
from tensorkiln.frontend.tracing.arithmetic import argmin as argmin
from tensorkiln.frontend.tracing.arithmetic import cast as cast
from tensorkiln.frontend.tracing.arithmetic import clip_by_value as clip_by_value
from tensorkiln.frontend.tracing.arithmetic import cos as cos
from tensorkiln.frontend.tracing.arithmetic import cumsum as cumsum
from tensorkiln.frontend.tracing.arithmetic import divide as divide
from tensorkiln.frontend.tracing.arithmetic import einsum as einsum
from tensorkiln.frontend.tracing.arithmetic import equal as equal
from tensorkiln.frontend.tracing.arithmetic import exp as exp
from tensorkiln.frontend.tracing.arithmetic import floor as floor
from tensorkiln.frontend.tracing.arithmetic import greater as greater
from tensorkiln.frontend.tracing.arithmetic import greater_equal as greater_equal
from tensorkiln.frontend.tracing.arithmetic import less as less
from tensorkiln.frontend.tracing.arithmetic import less_equal as less_equal
from tensorkiln.frontend.tracing.arithmetic import log as log
from tensorkiln.frontend.tracing.arithmetic import logical_and as logical_and
from tensorkiln.frontend.tracing.arithmetic import logical_not as logical_not
from tensorkiln.frontend.tracing.arithmetic import logical_or as logical_or
from tensorkiln.frontend.tracing.arithmetic import matmul as matmul
from tensorkiln.frontend.tracing.arithmetic import maximum as maximum
from tensorkiln.frontend.tracing.arithmetic import minimum as minimum
from tensorkiln.frontend.tracing.arithmetic import multiply as multiply
from tensorkiln.frontend.tracing.arithmetic import negative as negative
from tensorkiln.frontend.tracing.arithmetic import not_equal as not_equal
from tensorkiln.frontend.tracing.arithmetic import pow as pow
from tensorkiln.frontend.tracing.arithmetic import reduce_all as reduce_all
from tensorkiln.frontend.tracing.arithmetic import reduce_any as reduce_any
from tensorkiln.frontend.tracing.arithmetic import reduce_logsumexp as reduce_logsumexp
from tensorkiln.frontend.tracing.arithmetic import reduce_max as reduce_max
from tensorkiln.frontend.tracing.arithmetic import reduce_mean as reduce_mean
from tensorkiln.frontend.tracing.arithmetic import reduce_min as reduce_min
from tensorkiln.frontend.tracing.arithmetic import reduce_prod as reduce_prod
from tensorkiln.frontend.tracing.arithmetic import reduce_sum as reduce_sum
from tensorkiln.frontend.tracing.arithmetic import round as round
from tensorkiln.frontend.tracing.arithmetic import rsqrt as rsqrt
from tensorkiln.frontend.tracing.arithmetic import sigmoid as sigmoid
from tensorkiln.frontend.tracing.arithmetic import sign as sign
from tensorkiln.frontend.tracing.arithmetic import sin as sin
from tensorkiln.frontend.tracing.arithmetic import sqrt as sqrt
from tensorkiln.frontend.tracing.arithmetic import square as square
from tensorkiln.frontend.tracing.arithmetic import subtract as subtract
from tensorkiln.frontend.tracing.arithmetic import tanh as tanh
from tensorkiln.frontend.tracing.arrays import broadcast_to as broadcast_to
from tensorkiln.frontend.tracing.arrays import concat as concat
from tensorkiln.frontend.tracing.arrays import constant as constant
from tensorkiln.frontend.tracing.arrays import convert_to_tensor as convert_to_tensor
from tensorkiln.frontend.tracing.arrays import ensure_shape as ensure_shape
from tensorkiln.frontend.tracing.arrays import expand_dims as expand_dims
from tensorkiln.frontend.tracing.arrays import fill as fill
from tensorkiln.frontend.tracing.arrays import gather as gather
from tensorkiln.frontend.tracing.arrays import gather_nd as gather_nd
from tensorkiln.frontend.tracing.arrays import identity as identity
from tensorkiln.frontend.tracing.arrays import one_hot as one_hot
from tensorkiln.frontend.tracing.arrays import ones as ones
from tensorkiln.frontend.tracing.arrays import ones_like as ones_like
from tensorkiln.frontend.tracing.arrays import pad as pad
from tensorkiln.frontend.tracing.arrays import range as range
from tensorkiln.frontend.tracing.arrays import rank as rank
from tensorkiln.frontend.tracing.arrays import reshape as reshape
from tensorkiln.frontend.tracing.arrays import reverse as reverse
from tensorkiln.frontend.tracing.arrays import shape as shape
from tensorkiln.frontend.tracing.arrays import size as size
from tensorkiln.frontend.tracing.arrays import split as split
from tensorkiln.frontend.tracing.arrays import squeeze as squeeze
from tensorkiln.frontend.tracing.arrays import stack as stack
from tensorkiln.frontend.tracing.arrays import tile as tile
from tensorkiln.frontend.tracing.arrays import transpose as transpose
from tensorkiln.frontend.tracing.arrays import unstack as unstack
from tensorkiln.frontend.tracing.arrays import where as where
from tensorkiln.frontend.tracing.arrays import zeros as zeros
from tensorkiln.frontend.tracing.arrays import zeros_like as zeros_like
from tensorkiln.frontend.tracing.control import cond as cond
from tensorkiln.frontend.tracing.control import while_loop as while_loop
from tensorkiln.frontend.tracing.functions import function as function
from tensorkiln.frontend.tracing.gradients import custom_gradient as custom_gradient
from tensorkiln.frontend.tracing.gradients import grad as grad
from tensorkiln.frontend.tracing.gradients import stop_gradient as stop_gradient
from tensorkiln.frontend.tracing.gradients import value_and_grad as value_and_grad
from tensorkiln.frontend.tracing.gradients import vjp as vjp
from tensorkiln.frontend.tracing.library import FunctionLibrary as FunctionLibrary
from tensorkiln.frontend.tracing.tensors import Tensor as Tensor
from tensorkiln.frontend.tracing.variables import Variable as Variable
from tensorkiln.quantization.api import quantize as quantize
from tensorkiln.runtime.devices import devices as devices
from tensorkiln.runtime.devices.logical import add_cpu as add_cpu
from tensorkiln.runtime.queues import sync as sync
from tensorkiln.scoring.api import batch as batch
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
