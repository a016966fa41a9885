"""The product can call only what the stand-ins offer, so holding those against the real bindings holds the product."""

import inspect
import re

import pytest

from tests.conftest import import_or_skip_outside_ci


def public_names(thing):
    return [name for name in vars(thing) if not name.startswith("_")]


def test_the_cuda_stand_in_has_the_real_functions_and_arguments():
    real = import_or_skip_outside_ci("cuda.bindings.driver")
    from tests.stand_ins.cuda_driver import StandInDriver

    names = [name for name in public_names(StandInDriver) if name.startswith("cu")]
    assert len(names) > 20
    for name in names:
        ours, theirs = (inspect.signature(getattr(owner, name)) for owner in (StandInDriver(), real))
        assert len(ours.parameters) == len(theirs.parameters), name


@pytest.mark.builder
def test_the_tensorrt_stand_in_has_the_real_names_and_arguments():
    real = import_or_skip_outside_ci("tensorrt_rtx")
    from tests.stand_ins.tensorrt import stand_in_tensorrt

    stand_in = stand_in_tensorrt(None)
    methods = 0
    for name in set(public_names(stand_in)) - {"state"}:
        ours, theirs = getattr(stand_in, name), getattr(real, name)
        for member in getattr(ours, "__members__", None) or public_names(ours):
            assert hasattr(theirs, member), f"{name}.{member}"
            if inspect.isfunction(method := getattr(ours, member)):
                methods += 1
                # pybind11 gives a method's signature only in its docstring.
                signature = re.search(r"\(self: .*\) ->", getattr(theirs, member).__doc__)[0]
                ours_in_order = list(inspect.signature(method).parameters)
                assert re.findall(r"(\w+): ", signature)[: len(ours_in_order)] == ours_in_order
    assert methods > 20
