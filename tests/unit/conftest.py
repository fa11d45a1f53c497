from itertools import count

import pytest

from tests.support.responses import write_file


@pytest.fixture
def file(tmp_path):
    """`file(content)` writes a file in a new directory. The suffix of `name` selects the format."""
    numbers = count()
    return lambda content, name="results.csv": write_file(tmp_path / str(next(numbers)) / name, content)
