"""Generated prototypes give the same bits through Farcall as in a direct call from C."""

import dataclasses
import itertools
import random
import struct

import numpy as np
import pytest

import farcall

# Each signature's type, with C's name for it and NumPy's.
NUMBERS = {
    **{f"i{bits}": (f"int{bits}_t", f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": (f"uint{bits}_t", f"uint{bits}") for bits in (8, 16, 32, 64)},
    "bool": ("_Bool", "bool"),
    "f16": ("_Float16", "float16"),
    "f32": ("float", "float32"),
    "f64": ("double", "float64"),
    "c64": ("float _Complex", "complex64"),
    "c128": ("double _Complex", "complex128"),
}
FIELDS = ["i8", "u16", "i32", "i64", "u64", "f32", "f32", "f32", "f64", "f64", "c64"]
FUNCTIONS = 120

# Each function folds the bytes of all its arguments into `seen`, and makes its result from that.
PRELUDE = """
#include <stdint.h>
static uint64_t seen;
uint64_t last_seen(void) { return seen; }
static void fold(const void* data, int size) {
  for (int i = 0; i < size; ++i) seen = (seen ^ ((const uint8_t*)data)[i]) * 0x100000001b3;
}
"""


@dataclasses.dataclass
class Value:
    """A type, with a value of it."""

    kind: str  # "number", "struct", "array" or "cell"
    names: list[str]  # The type of the number, or of each field.
    numbers: list[object]

    def signature(self):
        if self.kind == "struct":
            return "{" + ", ".join(f"m{i}: {name}" for i, name in enumerate(self.names)) + "}"
        return self.names[0] + ("[2]" if self.kind == "array" else "")

    def python(self):
        if self.kind == "struct":
            return {f"m{i}": number for i, number in enumerate(self.numbers)}
        return (
            np.array(self.numbers, NUMBERS[self.names[0]][1])
            if self.kind == "array"
            else self.numbers[0]
        )

    def places(self, variable):
        if self.kind == "struct":
            return [f"{variable}.m{i}" for i in range(len(self.names))]
        return (
            [variable]
            if self.kind == "number"
            else [f"{variable}[{i}]" for i in range(len(self.numbers))]
        )


def draw_number(draw, name):
    dtype = np.dtype(NUMBERS[name][1])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return draw.choice([limits.min, limits.max, draw.randint(limits.min, limits.max)])
    real, imaginary = (draw.randint(-999, 999) / 8 for _ in range(2))
    return {"b": real > 0, "f": real, "c": complex(real, imaginary)}[dtype.kind]


def draw_value(draw, kinds):
    kind = draw.choice(kinds)
    if kind == "struct":
        names = draw.choices(FIELDS, k=draw.choice([1, 2, 2, 2, 3, 4, 6]))
    else:
        names = [draw.choice(list(NUMBERS))] * (2 if kind == "array" else 1)
    return Value(kind, names, [draw_number(draw, name) for name in names])


def literal(number):
    if isinstance(number, complex):
        return f"__builtin_complex({number.real}, {number.imag})"
    return f"{int(number) % 2**64}u" if isinstance(number, int) else str(number)


def c_source(name, result, parameters):
    """The function, and `direct_NAME`, which calls it from C and gives its digest."""
    lines = []

    def type_of(value, tag):
        if value.kind != "struct":
            return NUMBERS[value.names[0]][0]
        fields = "".join(f"{NUMBERS[field][0]} m{i};" for i, field in enumerate(value.names))
        lines.append(f"struct {name}_{tag} {{ {fields} }};")
        return f"struct {name}_{tag}"

    declared, body, passed = [], [], []
    for i, value in enumerate(parameters):
        c_type, numbers = type_of(value, i), ", ".join(map(literal, value.numbers))
        declared.append(
            {"array": "const {}* p{}", "cell": "{}* p{}"}.get(value.kind, "{} p{}").format(
                c_type, i
            )
        )
        passed.append(
            f"({c_type}{'' if value.kind in ('number', 'struct') else '[]'}){{{numbers}}}"
        )
        body += [f"fold(&{place}, sizeof {place});" for place in value.places(f"p{i}")]
    c_type = type_of(result, "r")
    body += [f"{c_type} r = {{{', '.join(map(literal, result.numbers))}}}; return r;"]
    lines.append(f"__attribute__((noipa)) {c_type} {name}({', '.join(declared) or 'void'})")
    lines.append("{ seen = 1; " + " ".join(body) + " }")
    lines.append(f"uint64_t direct_{name}(void) {{ {name}({', '.join(passed)}); return seen; }}")
    return "\n".join(lines)


def signature_of(result, parameters):
    spelled = [
        f"{'inout ' if value.kind == 'cell' else ''}p{i}: {value.signature()}"
        for i, value in enumerate(parameters)
    ]
    return f"({', '.join(spelled)}) -> {result.signature()}"


@pytest.fixture(scope="module")
def prototypes():
    draw = random.Random(15)
    kinds = ["number"] * 5 + ["struct"] * 3 + ["array", "cell"]
    made = {
        f"f{i}": (
            draw_value(draw, ["number", "struct"]),
            [draw_value(draw, kinds) for _ in range(draw.randrange(20))],
        )
        for i in range(FUNCTIONS)
    }
    # A struct whose first word takes the last integer register, after a float.
    crowd = [Value("number", [name], [1]) for name in ["f64", *["i64"] * 5]]
    made["crowded"] = (crowd[0], [*crowd, Value("struct", ["i64", "f64"], [2, 3.0])])
    return made


@pytest.fixture(
    scope="module", params=["server", pytest.param("arm_server", marks=pytest.mark.plain_build)]
)
def library(request, prototypes, tmp_path_factory):
    source = tmp_path_factory.mktemp("generated") / "generated.c"
    source.write_text(
        PRELUDE + "\n".join(c_source(name, *rest) for name, rest in prototypes.items())
    )
    with farcall.connect(request.getfixturevalue(request.param).address) as session:
        yield session.load(source, cflags="-O1 -w")


def outcome(library, function, parameters):
    """The function's own result, and the digest of the bytes that it was given."""
    returned = function(*(value.python() for value in parameters))
    return returned[0] if isinstance(returned, tuple) else returned, library["last_seen"]()


def bits_of(value):
    if isinstance(value, dict):
        return {key: bits_of(each) for key, each in value.items()}
    return value % 2**64 if isinstance(value, int) else struct.pack("dd", value.real, value.imag)


def test_a_call_passes_the_same_bits_as_one_from_c(library, prototypes):
    for name, (result, parameters) in prototypes.items():
        expected = (result.python(), library[f"direct_{name}"]())
        signature = signature_of(result, parameters)
        for function in (library[name], library.function(name, signature=signature)):
            assert outcome(library, function, parameters) == expected, signature


def test_a_timed_loop_passes_them_too(library, prototypes):
    for name, (result, parameters) in itertools.islice(prototypes.items(), 8):
        function = library.function(name, signature=signature_of(result, parameters))
        cells = [value.python() for value in parameters if value.kind == "cell"]
        expect = (result.python(), *cells) if cells else result.python()
        timed = function.bench(
            *(value.python() for value in parameters), number=3, repeat=2, expect=expect
        )
        assert timed.checks > 0


def slips(result, parameters):
    """Each change of one type, or of the count."""
    values = [result, *parameters]
    for index, value in enumerate(values):
        for name in NUMBERS.keys() - {value.names[0]}:
            changed = dataclasses.replace(value, names=[name, *value.names[1:]])
            yield [*values[:index], changed, *values[index + 1 :]]
        if index > 0:
            yield values[:index] + values[index + 1 :]
    yield [*values, Value("number", ["i32"], [0])]


def test_every_slip_is_refused_or_changes_nothing(library, prototypes):
    refused = harmless = 0
    for name, (result, parameters) in itertools.islice(prototypes.items(), 12):
        expected = (bits_of(result.python()), library[f"direct_{name}"]())
        for changed_result, *changed in slips(result, parameters):
            signature = signature_of(changed_result, changed)
            try:
                returned, seen = outcome(
                    library, library.function(name, signature=signature), parameters
                )
            except (farcall.BadArgumentError, farcall.WrongResultError):
                refused += 1
                continue
            assert (bits_of(returned), seen) == expected, signature
            harmless += 1
    assert refused > 10 * harmless > 0
