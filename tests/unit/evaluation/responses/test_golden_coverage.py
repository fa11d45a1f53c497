from tests.support.responses import evaluate_gates


def build_dataset(use_cases="abcd"):
    slots = [
        (use_case, difficulty) for use_case in use_cases for difficulty in ("basic", "Hard", "adversarial")
    ]
    return [
        {
            "id": f"{use_case}{difficulty}{index}",
            "useCase": use_case,
            "difficulty": difficulty,
            "input": f"{use_case} {difficulty} {index}",
        }
        for use_case, difficulty in slots
        for index in range(25)
    ]


def test_four_use_cases_need_300_examples(file):
    result = evaluate_gates(dataset=file(build_dataset()), goldenCoverage={})["goldenCoverage"]
    assert (result.outcome, result.measured["filled"], result.measured["missing"]) == ("Passed", 300, [])


def test_duplicates_count_once_and_empty_slots_are_listed(file):
    dataset = build_dataset("a")
    dataset[1] = dataset[0]
    dataset[30] |= {"input": " A  basic 0"}
    result = evaluate_gates(dataset=file(dataset), goldenCoverage={"useCases": ["a", "b"]})["goldenCoverage"]
    missing = [(item["useCase"], item["difficulty"], item["add"]) for item in result.measured["missing"]]
    assert missing == [
        ("a", "basic", 1),
        ("a", "hard", 1),
        ("b", "basic", 25),
        ("b", "hard", 25),
        ("b", "adversarial", 25),
    ]
    assert (result.outcome, result.measured["duplicates"], result.measured["value"]) == (
        "Failed",
        2,
        73 / 150,
    )
