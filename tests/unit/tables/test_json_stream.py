"""The incremental JSON parser."""

import io
import json

from releasegate.tables import json_stream


def test_number_split_between_two_reads_is_parsed_completely(monkeypatch):
    monkeypatch.setattr(json_stream, "_READ_BYTES", 1)
    numbers = [10**index for index in range(60)]
    assert list(json_stream.JsonStream(io.BytesIO(json.dumps(numbers).encode()), "n").iter_items()) == numbers
