from examples.digits import demo


def test_the_digits_demo_blocks_the_model_with_a_failing_slice_and_releases_the_next(cluster, ns):
    demo.run_demo(cluster, ns)
    gates = ns.get("ModelCandidate", "digits-v2")["status"]["gates"]
    failed = {gate["name"]: gate for gate in gates if not gate["passed"]}
    assert failed.keys() == {"worstSlice", "regression"}
    assert failed["worstSlice"]["measured"]["slice"] == "8"
    assert failed["regression"]["reason"] == "slice_collapsed"
    assert ns.get("ModelCandidate", "digits-v3")["status"]["phase"] == "Promoted"
