from tests.support.model_server import double_prompt, get_prompt

pytest_plugins = ["tests.support.collector"]


def test_each_example_is_requested_and_scored_once_per_run(server_factory, policy_factory, row_collector):
    server = server_factory(lambda body: "wrong" if get_prompt(body) == "2" else double_prompt(body))
    rows = row_collector(policy_factory(3, runs=2), server.url)
    assert [(row["id"], row["run"], row["passed"], row["output"]) for row in rows] == [
        ("0", 1, True, "0"),
        ("0", 2, True, "0"),
        ("1", 1, True, "2"),
        ("1", 2, True, "2"),
        ("2", 1, False, "wrong"),
        ("2", 2, False, "wrong"),
    ]
    assert len(server.bodies) == 6


def test_run_count_defaults_to_consistency_runs(doubling_server, policy_factory, row_collector):
    rows = row_collector(policy_factory(1, {"gates": {"consistency": {"runs": 4}}}), doubling_server.url)
    assert [row["run"] for row in rows] == [1, 2, 3, 4]


def test_shards_partition_the_dataset_even_if_some_are_empty(doubling_server, policy_factory, row_collector):
    for shard_count in (3, 9):
        rows = [
            row
            for n in range(shard_count)
            for row in row_collector(
                policy_factory(7), doubling_server.url, shard_index=n, shard_count=shard_count
            )
        ]
        assert sorted(row["id"] for row in rows) == list("0123456")
