import json
from functools import partial
from pathlib import Path

from dpdgen.fixed.engine import graph_of
from dpdgen.modelfile.file import load_model
from dpdgen.models import graph

DESIGN = Path(__file__).parents[1] / "fixtures/format1/design"
RELOADABLE_ID = 2636838393  # what version 0.1 gave this model


def test_a_stored_model_keeps_its_ids_whatever_the_operations_are_called(request):
    for operation in graph.Operation.__args__:
        request.addfinalizer(partial(setattr, operation, "__qualname__", operation.__qualname__))
        operation.__qualname__ = f"Renamed{operation.__name__}"
    model = load_model(DESIGN / "model.dpd")
    assert graph_of(model).design_id == json.loads((DESIGN / "manifest.json").read_text())["design_id"]
    assert graph_of(model, reloadable=True).design_id == RELOADABLE_ID
