"""PyTorch's pointwise operations as LLVM instructions on a tile of particles."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from llvmlite import ir

from bounded_sde.sampling.machine import LANES

TILE = 4 * LANES  # several registers, so that a long chain of operations has others to overlap with
BIT, BYTE, INT, LONG = map(ir.IntType, (1, 8, 32, 64))
TYPES = {
    torch.bool: BIT,
    torch.int32: INT,
    torch.int64: LONG,
    torch.float32: ir.FloatType(),
    torch.float64: ir.DoubleType(),
}
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
ON_INTEGERS = {"add": "add", "sub": "sub", "mul": "mul", "and": "and_", "or": "or_", "xor": "xor"}
ON_INTEGERS |= {"lshift": "shl", "rshift": "ashr"}
INTRINSICS = {name: name for name in ("sqrt", "floor", "ceil", "pow", "exp", "log", "atan2")}
INTRINSICS |= {name: name for name in ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh")}
INTRINSICS |= {"abs": "fabs", "round": "roundeven"}


def tile_of(kind: ir.Type) -> ir.Type:
    return ir.VectorType(kind, TILE)


def filled(kind: ir.Type, number: float) -> ir.Value:
    return tile_of(kind)([kind(int(number) if isinstance(kind, ir.IntType) else float(number))] * TILE)


class Instructions(ir.IRBuilder):
    def apply(self, name: str, operands: Sequence[ir.Value | None]) -> ir.Value:
        """The operation `name` on operands of one type."""
        x: ir.Value = operands[0]
        kind, others = x.type.element, operands[1:]
        whole = isinstance(kind, ir.IntType)
        match name, others:
            case _, [y] if whole and name in ON_INTEGERS:
                return getattr(self, ON_INTEGERS[name])(x, y)
            case "add" | "sub" | "mul" | "div", [y]:
                return getattr(self, f"f{name}")(x, y, flags=["contract"])
            case _, [y] if name in COMPARISONS:
                compare = self.icmp_signed if whole else self.fcmp_unordered if name == "ne" else self.fcmp_ordered
                return compare(COMPARISONS[name], x, y)
            case _ if name in INTRINSICS and not whole:
                return self._intrinsic(INTRINSICS[name], x.type, operands)
            case "neg", []:
                return self.apply("sub", [filled(kind, -0.0), x])
            case "rsub", [y]:
                return self.apply("sub", [y, x])
            case "reciprocal", []:
                return self.apply("div", [filled(kind, 1), x])
            case "minimum" | "maximum", [y]:  # one instruction, which passes on a NaN in x
                return self.select(self.apply("lt" if name == "minimum" else "gt", [y, x]), y, x)
            case "clamp", _:
                for side, bound in zip(("maximum", "minimum"), others, strict=False):
                    x = x if bound is None else self.apply(side, [x, bound])
                return x
            case "lerp", [y, share]:
                return self.multiply_add(self.apply("sub", [y, x]), share, x)
            case "sign", []:
                above, below = (self.convert(self.apply(side, [x, filled(kind, 0)]), kind) for side in ("gt", "lt"))
                return self.apply("sub", [above, below])
            case "nan_to_num", [] if not whole:
                largest = torch.finfo(torch.float32 if kind == TYPES[torch.float32] else torch.float64).max
                bounded = self.apply("clamp", [x, filled(kind, -largest), filled(kind, largest)])
                return self.select(self.apply("eq", [x, x]), bounded, filled(kind, 0))
            case "hardswish", []:
                gate = self.multiply_add(x, filled(kind, 1 / 6), filled(kind, 0.5))
                return self.apply("mul", [x, self.apply("clamp", [gate, filled(kind, 0), filled(kind, 1)])])
            case "leaky_relu", []:
                return self.apply("maximum", [x, self.apply("mul", [x, filled(kind, 0.01)])])
        raise NotImplementedError(f"no translation of {name}")

    def multiply_add(self, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
        return self.apply("add", [self.apply("mul", [a, b]), c])

    def convert(self, x: ir.Value, kind: ir.Type) -> ir.Value:
        old, new = x.type.element, tile_of(kind)
        if old == kind:
            return x
        if kind == BIT:
            return self.apply("ne", [x, filled(old, 0)])
        match isinstance(old, ir.IntType), isinstance(kind, ir.IntType):
            case True, True:
                return (self.zext if old == BIT else self.sext if old.width < kind.width else self.trunc)(x, new)
            case True, False:
                return (self.uitofp if old == BIT else self.sitofp)(x, new)
            case False, True:  # the plain instruction is undefined for a NaN, and the result may be an index
                return self._intrinsic("fptosi.sat", new, [x])
        return (self.fpext if kind == TYPES[torch.float64] else self.fptrunc)(x, new)

    def spread(self, number: ir.Value) -> ir.Value:
        """One number for every particle."""
        first = self.insert_element(tile_of(number.type)(ir.Undefined), number, INT(0))
        return self.shuffle_vector(first, first, filled(INT, 0))

    def item(self, array: ir.Value, kind: ir.Type, index: ir.Value | int) -> ir.Value:
        """The address of array[index]."""
        return self.gep(array, [LONG(index) if isinstance(index, int) else index], source_etype=kind)

    def read(self, address: ir.Value, kind: ir.Type) -> ir.Value:
        return self.convert(self.load(address, typ=tile_of(in_memory(kind)), align=1), kind)

    def write(self, address: ir.Value, x: ir.Value) -> None:
        self.store(self.convert(x, in_memory(x.type.element)), address, align=1)

    @contextmanager
    def counting(self, span: range, carried: list[ir.Value] | None = None) -> Iterator[ir.Value]:
        """A loop of one pass or more. The body replaces the items of `carried`, and the next pass sees them."""
        carried, before, body = carried or [], self.block, self.append_basic_block()
        self.branch(body)
        self.position_at_end(body)
        first = [LONG(span.start), *carried]
        index, *carried[:] = joins = [self.phi(value.type) for value in first]
        yield index
        following = self.add(index, LONG(span.step))
        for join, initial, later in zip(joins, first, [following, *carried], strict=True):
            join.add_incoming(initial, before)
            join.add_incoming(later, self.block)
        after = self.append_basic_block()
        self.cbranch(self.icmp_signed("<", following, LONG(span.stop)), body, after)
        self.position_at_end(after)

    def _intrinsic(self, name: str, result: ir.Type, operands: Sequence[ir.Value]) -> ir.Value:
        types = [operand.type for operand in operands]
        suffixes = (f"v{TILE}{tile.element.intrinsic_name}" for tile in dict.fromkeys([result, *types]))
        full = ".".join(["llvm", name, *suffixes])
        function = self.module.globals.get(full) or ir.Function(self.module, ir.FunctionType(result, types), full)
        return self.call(function, operands)


def in_memory(kind: ir.Type) -> ir.Type:
    return BYTE if kind == BIT else kind
