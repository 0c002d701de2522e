"""Sessions that can run models, and the public models if they are beside the checkout."""

import pytest
from support import ROOT


@pytest.fixture
def load(session, tmp_path):
    """Saves a model from builder.py, and loads it."""
    return lambda model: session.load(model.save(tmp_path))


@pytest.fixture(scope="session")
def public():
    folder = ROOT.parent / "shared/models"
    if not folder.is_dir():
        pytest.skip("../shared/models is absent")
    return folder
