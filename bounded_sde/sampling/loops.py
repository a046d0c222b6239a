"""A traced program as one loop over tiles of particles, compiled by LLVM.

PyTorch's compiler stops at each matrix product, and a small network then spends its time passing through memory.
Here a tile stays in the cache from the features, through every layer, to the new state.
"""

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from torch import Tensor

from bounded_sde.sampling.instructions import (
    COMPARISONS,
    INT,
    LONG,
    TILE,
    TYPES,
    Instructions,
    filled,
    in_memory,
    tile_of,
)
from bounded_sde.sampling.machine import LANES, Routine
from bounded_sde.sampling.tracing import Constant, Program, Result

# A layer keeps the sums of GROUP units in registers, of which AVX-512 has 32 and AVX2 16.
GROUP = 4 if LANES > 8 else 2
TASK = 32 * TILE  # the particles that a thread takes at a time
POINTER = ir.PointerType()


class Loop:
    """A program and its constants, run over rows. The first `stacked` of its outputs come as one tensor."""

    def __init__(self, program: Program, constants: np.ndarray, scalars: int, stacked: int):
        self._routine, self._stacked = compile_loop(program, scalars), stacked
        self._constants = [torch.from_numpy(constants).to(dtype) for dtype in (torch.float32, torch.float64)]
        self._row_types = [step.dtype for step in program.operations[1 + scalars :] if step.name == "input"]
        self._output_types = [program.operations[output.step].dtype for output in program.outputs]

    def __call__(self, scalars: list[int], rows: Sequence[Tensor]) -> list[Tensor]:
        count = len(rows[0])
        length = max(count, TILE)
        # The routine takes bare addresses, so this is what holds each row to its type, length and layout.
        rows = [row.to(dtype).view(count).contiguous() for row, dtype in zip(rows, self._row_types, strict=True)]
        if count < length:
            rows = [torch.cat([row, row.new_zeros(length - count)]) for row in rows]
        stack = [torch.empty(self._stacked, length, dtype=self._output_types[0])] if self._stacked else []
        others = [torch.empty(length, dtype=dtype) for dtype in self._output_types[self._stacked :]]
        arrays = [*rows, *(stack[0] if stack else []), *others]
        words = [0, length, *map(Tensor.data_ptr, self._constants), *scalars, *map(Tensor.data_ptr, arrays)]
        self._routine(words, alone=count <= TASK)
        return [output[..., :count] for output in (*stack, *others)]


@lru_cache(maxsize=64)
def compile_loop(program: Program, scalars: int) -> Routine:
    """Its words are 0, the number of particles, the constants in float32 and in float64, the inputs, and the outputs.

    The first input is the particle's position in the loop, and is not passed. The next `scalars` are int32 numbers.
    Arrays are passed by address. Each must be contiguous, and hold TILE particles or more.
    """
    return Routine(_Translator(program, scalars).function)


class _Translator:
    """Results [particle] are worked out in order. Those [row, particle] wait until a loop over rows needs them."""

    def __init__(self, program: Program, scalars: int):
        self._operations, self._scalars = program.operations, scalars
        if unknown := {operation.dtype for operation in program.operations} - TYPES.keys():
            raise NotImplementedError(f"no translation of {unknown.pop()}")
        self.function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), [POINTER]), "loop")
        self._code = Instructions(self.function.append_basic_block())
        self._constants = {torch.float32: self._word(2, POINTER), torch.float64: self._word(3, POINTER)}
        self._values: dict[int, ir.Value] = {}
        self._buffers: dict[int, ir.Value] = {}
        self._each_tile(program.outputs)

    def _word(self, place: int, kind: ir.Type) -> ir.Value:
        return self._code.load(self._code.item(self.function.args[0], LONG, place), typ=kind)

    def _each_tile(self, outputs: tuple[Result, ...]) -> None:
        """Threads take tasks in turn, counting in the first word. The last tile steps back to fit."""
        code, count = self._code, self._word(1, LONG)
        last = code.sub(count, LONG(TILE))
        ask, work, done = (code.append_basic_block() for _ in range(3))
        code.branch(ask)
        code.position_at_end(ask)
        task = code.atomic_rmw("add", self.function.args[0], LONG(TASK), "monotonic")
        code.cbranch(code.icmp_signed("<", task, count), work, done)
        code.position_at_end(work)
        with code.counting(range(0, TASK, TILE)) as offset:
            first = code.add(task, offset)
            with code.if_then(code.icmp_signed("<", first, count), likely=True):
                self._first = code.select(code.icmp_signed("<", first, last), first, last)
                self._tile(outputs)
        code.branch(ask)
        code.position_at_end(done)
        code.ret_void()

    def _tile(self, outputs: tuple[Result, ...]) -> None:
        for step, (name, arguments, dtype, height) in enumerate(self._operations):
            if name == "input":
                self._values[step], inputs = self._input(step, TYPES[dtype]), step
            elif name == "stack":
                for row, part in enumerate(arguments[0]):
                    self._code.write(self._slot(step, row), self._operand(part, dtype, None, {}))
            elif name == "mm":
                self._multiply(step, *arguments)
            elif name == "select":  # read where it is used, which spares a register
                self._store(arguments[0])
            elif not height:
                self._values[step] = self._translate(step, None, {})
        for place, output in enumerate(outputs, 4 + inputs):
            value = self._value(output, None, {})
            self._code.write(self._in_array(place, value.type.element), value)

    def _in_array(self, place: int, kind: ir.Type) -> ir.Value:
        return self._code.item(self._word(place, POINTER), in_memory(kind), self._first)

    def _input(self, step: int, kind: ir.Type) -> ir.Value:
        code = self._code
        if step == 0:
            return code.add(code.spread(code.trunc(self._first, INT)), tile_of(INT)(list(range(TILE))))
        if step <= self._scalars:
            return code.spread(code.trunc(self._word(3 + step, LONG), INT))
        return code.read(self._in_array(3 + step, kind), kind)

    def _slot(self, step: int, row: ir.Value | int) -> ir.Value:
        """Where one row of a result is kept for this tile."""
        code, operation = self._code, self._operations[step]
        tile = tile_of(in_memory(TYPES[operation.dtype]))
        if step not in self._buffers:
            with code.goto_entry_block():
                self._buffers[step] = code.alloca(tile, operation.height)
            self._buffers[step].align = 64
        return code.item(self._buffers[step], tile, row)

    def _store(self, result: Result) -> None:
        if result.step not in self._buffers:
            with self._code.counting(range(self._operations[result.step].height)) as row:
                value = self._value(result, row, {})
                self._code.write(self._slot(result.step, row), value)

    def _multiply(self, step: int, weights: Any, rows: Any) -> None:
        if not (isinstance(weights, Constant) and isinstance(rows, Result)):
            raise NotImplementedError("a product whose weights differ between particles")
        self._store(rows)
        code, dtype, (height, width) = self._code, self._operations[step].dtype, weights.shape
        size, larger = divmod(height, math.ceil(height / GROUP))  # even groups, since a small one would wait on itself
        border = larger * (size + 1)
        for groups in filter(None, (range(0, border, size + 1), range(border, height, size))):
            with code.counting(groups) as first:
                sums = [filled(TYPES[dtype], 0)] * groups.step
                start = code.mul(first, LONG(width))
                with code.counting(range(width), sums) as inner:
                    x, column = self._value(rows, inner, {}), code.add(start, inner)
                    for unit, total in enumerate(sums):
                        weight = self._constant(dtype, weights.offset + unit * width, column)
                        sums[unit] = code.multiply_add(code.spread(weight), x, total)
                for unit, total in enumerate(sums):
                    code.write(self._slot(step, code.add(first, LONG(unit))), total)

    def _constant(self, dtype: torch.dtype, offset: int, index: ir.Value | int = 0) -> ir.Value:
        if dtype not in self._constants:
            raise NotImplementedError(f"a constant of type {dtype}")
        code, kind = self._code, TYPES[dtype]
        return code.load(code.item(code.item(self._constants[dtype], kind, index), kind, offset), typ=kind)

    def _value(self, result: Result, row: ir.Value | int | None, known: dict[int, ir.Value]) -> ir.Value:
        """`known` holds what has been worked out for this row."""
        step, (name, arguments, dtype, height) = result.step, self._operations[result.step]
        if name == "select":
            rows, axis, index = arguments
            if axis:
                raise NotImplementedError("a choice among particles")
            return self._value(rows, index % self._operations[rows.step].height, {})
        if not height:
            return self._values[step]
        if step in self._buffers:
            return self._code.read(self._slot(step, row if height > 1 else 0), TYPES[dtype])
        if step not in known:
            known[step] = self._translate(step, row, known)
        return known[step]

    def _operand(self, argument: Any, dtype: torch.dtype, row: ir.Value | None, known: dict[int, ir.Value]) -> ir.Value:
        match argument:
            case Result():
                return self._code.convert(self._value(argument, row, known), TYPES[dtype])
            case Constant(offset, shape) if shape[-1:] in ((), (1,)):
                return self._code.spread(self._constant(dtype, offset, row if math.prod(shape) > 1 else 0))
            case int():
                return filled(TYPES[dtype], argument)
            case None:
                return None
        raise NotImplementedError("a constant that differs between particles")

    def _translate(self, step: int, row: ir.Value | None, known: dict[int, ir.Value]) -> ir.Value:
        name, arguments, dtype, _ = self._operations[step]
        code, kind, operand = self._code, TYPES[dtype], partial(self._operand, row=row, known=known)
        match name, arguments:
            case "amin", (Result() as rows, (0,)):
                least = [self._value(rows, LONG(0), {})]
                with code.counting(range(self._operations[rows.step].height), least) as inner:
                    least[0] = code.apply("minimum", [self._value(rows, inner, {}), least[0]])
                return least[0]
            case "gather", (Constant(offset, (_, length)), 1, index):
                return self._look_up(dtype, offset, code.mul(row, LONG(length)), length, operand(index, torch.int32))
            case "index", (Constant(offset, (length,)), (index,)):
                return self._look_up(dtype, offset, LONG(0), length, operand(index, torch.int32))
            case "to" | "to_copy" | "alias" | "detach" | "clone" | "expand", (source, *_):
                return operand(source, dtype)
            case "reinterpret", (source, _):
                return code.bitcast(self._value(source, row, known), tile_of(kind))
            case "zeros_like" | "ones_like", _:
                return filled(kind, name == "ones_like")
            case "full_like", (_, value):
                return operand(value, dtype)
            case "where", (condition, *choices):
                return code.select(operand(condition, torch.bool), *(operand(part, dtype) for part in choices))
            case "masked_fill", (source, mask, value):
                return code.select(operand(mask, torch.bool), operand(value, dtype), operand(source, dtype))
            case "pow", (source, 2):
                return code.apply("mul", [operand(source, dtype)] * 2)
            case _, (Result(first), _) if name in COMPARISONS:
                dtype = self._operations[first].dtype
            case _ if not all(isinstance(part, Result | Constant | int | None) for part in arguments):
                raise NotImplementedError(f"no translation of {name}")
        return code.convert(code.apply(name, [operand(part, dtype) for part in arguments]), kind)

    def _look_up(self, dtype: torch.dtype, offset: int, start: ir.Value, length: int, index: ir.Value) -> ir.Value:
        code, found = self._code, filled(TYPES[dtype], 0)
        index = code.apply("clamp", [index, filled(INT, 0), filled(INT, length - 1)])
        for lane in map(INT, range(TILE)):
            place = code.add(start, code.zext(code.extract_element(index, lane), LONG))
            found = code.insert_element(found, self._constant(dtype, offset, place), lane)
        return found
