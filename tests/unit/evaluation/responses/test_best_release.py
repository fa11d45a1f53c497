import pytest

from releasegate.api.references import FIGURES, MAX_FIGURES, ModelFigures, update_references
from tests.support.responses import build_rows, evaluate_findings, get_outcome

GATES = {"regression": {"failOn": "beyondTolerance"}}


def get_figures(findings):
    return ModelFigures.parse(findings.details[FIGURES])


@pytest.fixture
def references(file):
    """The references after a model at 0.97 replaces one at 0.99, on 1,000 examples."""
    findings = evaluate_findings(file(build_rows(970, 1000)), file(build_rows(990, 1000)), **GATES)
    return update_references([], get_figures(findings))


@pytest.mark.parametrize(
    ("passed", "expected"),
    [(960, ("Passed", "met")), (945, ("Inconclusive", "underpowered")), (939, ("Failed", "below_best"))],
)
@pytest.mark.parametrize("new_rows", [[], build_rows(50, 50, "new")])
def test_candidate_is_compared_with_the_best_release(file, references, passed, expected, new_rows):
    files = file(build_rows(passed, 1000) + new_rows), file(build_rows(970, 1000))
    assert evaluate_findings(*files, **GATES).measurements["regression"].outcome == "Passed"
    result = evaluate_findings(*files, references=references, **GATES).measurements["regression"]
    assert get_outcome(result) == expected
    assert result.measured["best"]["reference"] == 0.99
    assert ("; add " in result.message) == (result.outcome == "Inconclusive")


def test_digest_depends_on_the_ids_and_the_scoring_only(file):
    def get_digest(rows, **spec):
        return get_figures(evaluate_findings(file(rows), results_spec=spec, **GATES)).digest

    digest = get_digest(build_rows(5, 30))
    assert digest == get_digest(build_rows(9, 30, topic="a")[::-1], slice="topic")
    assert digest not in (get_digest(build_rows(5, 31)), get_digest(build_rows(5, 30), passAt=0.5))
    assert digest == "cbcec4d8189f18c8"  # a change discards every stored reference


def test_raw_scores_are_compared_with_the_best_release(file):
    def evaluate_scores(*scores, **options):
        files = (file([{"id": index, "score": score} for index in range(500)]) for score in scores)
        return evaluate_findings(*files, results_spec={"passAt": 0.5}, **GATES, **options)

    references = update_references([], get_figures(evaluate_scores(0.87, 0.9)))
    assert (
        evaluate_scores(0.84, 0.87, references=references).measurements["regression"].reason == "below_best"
    )


def test_override_resets_the_references(references):
    figures = ModelFigures(digest=references[0].digest, value=0.5, baseline_value=0.97)
    assert update_references(references, figures)[0].values == [0.99, 0.97, 0.5]
    assert update_references(references, figures, is_override=True)[0].values == [0.5]


def test_references_are_bounded_and_keep_the_highest_figure(references):
    for step in range(40):
        figures = ModelFigures(digest=references[0].digest, value=0.9 + step / 1000)
        references = update_references(references, figures)
        assert update_references(references, figures) == references
    assert (len(references[0].values), max(references[0].values)) == (MAX_FIGURES, 0.99)
