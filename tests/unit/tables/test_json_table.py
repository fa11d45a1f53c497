"""JSON Lines and JSON arrays: key spellings, duplicate keys, and the fast path against the exact parser."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from releasegate.errors import InputError
from releasegate.tables import json_table, record_conversion, streams
from releasegate.tables.reader import read_records, read_table
from tests.support.responses import build_rows, count_passes, evaluate_gates, write_file


def test_column_first_present_in_a_later_block_is_read(file, monkeypatch):
    monkeypatch.setattr(json_table, "_LINE_BLOCK_BYTES", 200)
    assert count_passes(
        file(build_rows(50, 50) + build_rows(1, 1, "e", error="500") + build_rows(50, 50, "z"), "r.jsonl")
    ) == (
        100,
        101,
    )


@pytest.mark.parametrize("template", ["{}\n{}\n", "[{},{}]"])
def test_escaped_key_is_read(file, template):
    text = template.format('{"id": 1, "passed": true}', r'{"id": 2, "passed": true, "\u0065rror": "500"}')
    assert count_passes(file(text, "r.json")) == (1, 2)


@pytest.mark.parametrize("template", ["{}\n{}\n", "[{},{}]", "{}{}"])
@pytest.mark.parametrize("first", ['{"Id": 1, "Passed": true}', '{"Id": 1, "Passed": true, "error": null}'])
def test_keys_are_case_insensitive_in_every_row(file, template, first):
    path = file(template.format(first, '{"Id": 2, "Passed": true, "Error": "500"}'), "r.json")
    assert count_passes(path) == (1, 2)
    assert [row.get("error") for row in read_records(path, "r.json", ["id"], ["error"])] == [None, "500"]


@pytest.mark.parametrize("template", ["{}\n{}\n", "[{},\n{}]"])
@pytest.mark.parametrize(
    "members",
    [
        '"passed": true, "passed": false',
        '"passed": false, "passed": true',
        r'"passed" : true, "note": "} \" {", "p\u0061ssed": false',
        '"passed": true, "a": {"b": 1}, "c": [{"d": {"e": {}}}], "passed": null',
        '"passed": true, "error": null, "error": "500"',
    ],
)
def test_key_with_two_values_is_rejected(file, template, members):
    path = file(template.format('{"id": 1, "passed": true}', f'{{"id": 2, {members}}}'), "r.json")
    for reader in (count_passes, lambda path: read_records(path, "r.json", ["id"])):
        with pytest.raises(InputError, match=r"r\.json, line 2: .*the key '(passed|error)' has two values"):
            reader(path)


@pytest.mark.parametrize("replacement", ['"passed": false', '"Error": "500"', '"error": "500"'])
def test_key_that_replaces_another_is_detected(file, replacement):
    path = file(
        f'{{"id": 1, "passed": true, "n": 1}}\n{{"id": 2, "passed": true, {replacement}}}\n', "r.jsonl"
    )
    if "passed" in replacement:
        with pytest.raises(InputError, match="two values"):
            count_passes(path)
    else:
        assert count_passes(path) == (1, 2)


def test_key_may_repeat_with_the_same_value_or_in_a_nested_object(file, monkeypatch):
    assert count_passes(file('{"id": 1, "passed": true, "passed": true}\n', "same.jsonl")) == (1, 1)
    monkeypatch.setattr(
        json_table, "_parse_records", None
    )  # nested ids are common, so they must use the fast path
    nested = [{"a": {"id": 0}, "id": n, "b": {"id": 0}, "note": '"id": 0', "passed": n} for n in (0, 1)]
    assert count_passes(file(nested, "r.jsonl")) == (1, 2)


NESTED = st.recursive(st.text('a{}"\\'), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner))


@settings(max_examples=60)
@given(st.text(min_size=1, max_size=6), st.booleans(), NESTED)
def test_any_duplicate_key_is_detected(tmp_path_factory, key, escaped, between):
    first, second = json.dumps(key, ensure_ascii=escaped), json.dumps(key, ensure_ascii=not escaped)
    line = f'{{"id": 1, {first}: 2, "between": {json.dumps(between, ensure_ascii=escaped)}, {second}: 3}}'
    path = write_file(tmp_path_factory.getbasetemp() / "duplicate.jsonl", '{"id": 0}\n' + line)
    with pytest.raises(InputError, match=r"line 2: .*two values"):
        read_table(path, "r", ["id"], [key])


def test_escaped_quotes_do_not_hide_a_duplicate_key(file):
    path = file('{"id": 1}\n' + r'{"id": "\u0022\u0022", "passed": false, "passed": true}', "r.jsonl")
    with pytest.raises(InputError, match="two values"):
        read_table(path, "r", ["id"], ["passed"])


def test_invalid_utf8_in_an_unread_column_is_rejected(file):
    path = file(b'{"id": 1, "note": "a"}\n' * 100_000 + b'{"id": 2, "note": "\xe9"}', "r.jsonl")
    with pytest.raises(InputError, match="not UTF-8"):
        read_table(path, "r", ["id"])


@pytest.mark.parametrize("last", [None, "text"])
def test_numbers_become_text_without_an_exponent_or_trailing_zeros(file, last):
    for values, expected in (
        ([1.0, 10, 0.5, 100.0, 2**70], ["1", "10", "0.5", "100", "1180591620717411303424"]),
        ([1e-7, 1e16, 0.5], ["0.0000001", "10000000000000000", "0.5"]),
    ):
        path = file([{"x": value} for value in (*values, last)], "r.jsonl")
        assert read_table(path, "r", ["x"])["x"].to_list() == [*expected, last]


KEYS = st.sampled_from(['"error"', '"Error"', r'"\u0065rror"', '"passed"', '"PASSED"', '"n"', '"doc"'])
VALUES = st.sampled_from(["true", "false", "null", "1", '"a:b"', '"x"', '{"error":1}', '{"a":{"passed":2}}'])


@settings(max_examples=150)
@given(st.lists(st.lists(st.tuples(KEYS, VALUES), max_size=3), min_size=1, max_size=3))
def test_fast_path_matches_the_exact_parser(tmp_path_factory, records):
    lines = [",".join(['{"id":1', *map(":".join, pairs)]) + "}\n" for pairs in records]
    path = write_file(tmp_path_factory.getbasetemp() / "either.jsonl", "".join(lines))

    def read_rows_or_error(exact):
        try:
            return read_table(path, "r", ["id"], ["passed", "error"], exact=exact).to_dicts()
        except InputError as error:
            return str(error)

    assert read_rows_or_error(exact=False) == read_rows_or_error(exact=True)


def test_empty_json_file_reports_no_rows(file):
    with pytest.raises(InputError, match=r"r\.json: has no rows"):
        count_passes(file("", "r.json"))


CELLS = st.sampled_from([True, False, None, 7, -1, 2**70, 0.5, 1.0, "7", "true", '"},{', "a\nb"])


@settings(max_examples=150)
@given(
    st.lists(st.dictionaries(st.sampled_from("xyz"), CELLS), min_size=1, max_size=8),
    st.booleans(),
    st.sampled_from([None, 1]),
    st.integers(20, 200),
)
def test_array_of_mixed_types_matches_the_json_module(tmp_path_factory, rows, nested, indent, size):
    table = [
        {"id": index, **({"meta": [{"x": 0}, {}]} if nested else {}), **row} for index, row in enumerate(rows)
    ]
    path = write_file(tmp_path_factory.mktemp("table") / "t.json", json.dumps(table, indent=indent))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams, "BLOCK_BYTES", size)
        actual = read_table(path, "t.json", ["id"], ["x", "y"]).to_dicts()
    for column in ("id", "x", "y"):
        assert [row.get(column) for row in actual] == [
            record_conversion.to_text(row.get(column)) for row in table
        ]


def test_error_in_a_later_block_has_the_correct_line_number(file, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 100)
    monkeypatch.setattr(json_table, "_LINE_BLOCK_BYTES", 100)
    valid_rows = ",\n".join(map(json.dumps, build_rows(50, 50)))
    for invalid_row, message in (("5", "each row must be an object"), ('{"id": oops}', "Expecting value")):
        with pytest.raises(InputError, match=f"line 52: not valid JSON .{message}"):
            evaluate_gates(file(f"[\n{valid_rows},\n{invalid_row}]", "r.json"))
        with pytest.raises(InputError, match=f"line 51: not valid JSON .{message}"):
            evaluate_gates(file(valid_rows.replace("},", "}") + f"\n{invalid_row}\n", "r.jsonl"))


@pytest.mark.parametrize("separators", [(", ", ": "), (",", ":")])
def test_nulls_colons_and_new_keys_use_the_fast_path(file, monkeypatch, separators):
    monkeypatch.setattr(json_table, "_parse_records", None)
    rows = [
        {"id": "a:1", "text": '{"a": null, "b":null}', "meta": {"at": "12:00", "id": None}},
        {"id": 2, "text": None},
        {"id": 3, "a:b": 1},
    ]
    path = file("\n".join(json.dumps(row, separators=separators) for row in rows), "r.jsonl")
    assert read_table(path, "r", ["id", "text"]).rows() == [
        (1, "a:1", rows[0]["text"]),
        (2, "2", None),
        (3, "3", None),
    ]


@pytest.mark.parametrize("literal", ["0.1234567894999999999999999999", '[1,{"a":null}]'])
def test_long_decimal_and_nested_value_are_unaltered(file, literal):
    path = file(f'{{"x": 0}}\n{{"x": {literal}}}\n', "r.jsonl")
    assert read_table(path, "r", ["x"])["x"].to_list() == ["0", literal]


def test_dotted_path_is_read_if_only_a_late_record_has_its_parent(tmp_path):
    lines = [f'{{"id": {index}}}' for index in range(5000)] + ['{"id": 5000, "metadata": {"slice": "a"}}']
    (path := tmp_path / "results.jsonl").write_text("\n".join(lines))
    slices = read_table(path, "results.jsonl", ["id"], ["metadata.slice"])["metadata.slice"]
    assert slices.to_list() == [None] * 5000 + ["a"]
