"""The model fields arg:--flag and arg:N."""

import argparse
import random

import pytest

from releasegate.api.candidate import ModelValues
from releasegate.api.evalconfig import Target
from releasegate.release.identity import identify_candidate
from releasegate.workloads.arguments import list_arguments, read_argument, write_argument
from releasegate.workloads.reader import identify_template


def identify(arguments, *fields, **target):
    template = {"spec": {"containers": [{"name": "server", "args": arguments}]}}
    return identify_template(template, Target.parse({"modelFields": list(fields), **target}), {})


@pytest.mark.parametrize(
    ("arguments", "name", "expected"),
    [
        (["--model", "a", "--port", "1"], "--model", "a"),
        (["--model=a=b", "extra"], "--model", "a=b"),
        (["--model-impl", "a", "--served-model-name", "b"], "--model", None),
        (["--max_model_len", "-1"], "--max-model-len", "-1"),
        (["--enforce-eager", "--port", "1"], "--enforce-eager", ""),
        (["--lora-modules", "a=x", "b=y", "--port", "$(PORT)"], "--lora-modules", ["a=x", "b=y"]),
        (["-m", "a.gguf"], "-m", "a.gguf"),
        (["vllm", "serve", "org/a", "--port", "1"], "2", "org/a"),
        (["vllm", "serve"], "2", None),
    ],
)
def test_argument_is_read_from_command_or_args(arguments, name, expected):
    for split in range(len(arguments) + 1):
        assert read_argument({"command": arguments[:split], "args": arguments[split:]}, name) == expected


@pytest.mark.parametrize(
    ("arguments", "name", "message"),
    [
        (["--model", "a", "--model=b"], "--model", "repeated"),
        (["--config", "{}", "--config.model", "b"], "--config", "repeated"),
        (["--config.model", "b"], "--config", "in parts"),
        (["sh", "-c", "vllm serve --model a"], "--model", "shell string"),
        (["--model a"], "--model", "shell string"),
        (["/bin/bash", "-e", "-c", "exec vllm serve $FLAGS"], "--model", "shell string"),
        (["sh", "-c", "vllm serve a"], "2", "shell string"),
        (["--model=a", "$(EXTRA)"], "--model", "could expand"),
        (["--model", "$(MODEL)"], "--model", "not a model field"),
        (["vllm", "serve", "--port", "1", "org/a"], "2", "not positional"),
        (["vllm", "--port", "1", "org/a"], "2", "not positional"),
    ],
)
def test_ambiguous_argument_cannot_be_resolved(arguments, name, message):
    assert message in identify(arguments, f"arg:{name}").unclear


@pytest.mark.parametrize(
    "arguments",
    [
        ["--mod", "b"],
        ["--mo=b"],
        ["--rev", "next"],
        ["--lora-m", "a=x"],
        ["-qawq"],
        ["-qawq", "--port", "1"],
        ["--no-enable-lora"],
        ["--no-enable"],
    ],
)
def test_other_spelling_that_argparse_accepts_cannot_be_resolved(arguments):
    parser = argparse.ArgumentParser()
    for flag in ("--model", "--revision", "--lora-modules", "-q", "--port"):
        parser.add_argument(flag)
    parser.add_argument("--enable-lora", action=argparse.BooleanOptionalAction)
    released = ["--model", "a", "--enable-lora", "--port", "1"]
    assert parser.parse_args([*released, *arguments]) != parser.parse_args(released)
    fields = [f"arg:{flag}" for flag in ("--model", "--revision", "--lora-modules", "-q", "--enable-lora")]
    assert identify(released, *fields).unclear is None
    message = identify([*released, *arguments], *fields).unclear
    assert "may set" in message
    assert "awq" not in message  # an attached value can be a credential


@pytest.mark.parametrize("argument", ["--lora_m", "-lora-modules", "--lora.path=x", "--no_lora_modules"])
def test_other_spelling_is_detected_with_underscores_or_one_dash(argument):
    assert "may set" in identify([argument, "x"], "arg:--lora-modules").unclear


@pytest.mark.parametrize(
    ("arguments", "fields"),
    [
        (["--tokenizer", "a"], ["--tokenizer", "--tokenizer-revision"]),
        (["--chat_template", "a"], ["--chat-template", "--chat-template-file"]),
        (["-m", "a.gguf", "-mg", "0", "--"], ["-m", "--model"]),
        (["--model-impl", "a", "--no-mmap"], ["--model"]),
    ],
)
def test_distinct_flag_with_a_common_prefix_is_resolved(arguments, fields):
    assert identify(arguments, *(f"arg:{field}" for field in fields)).unclear is None


def test_only_the_listed_flags_identify_the_model():
    fields = ("arg:--model", "arg:--revision")
    model = identify(["--model", "a", "--max-num-seqs", "8"], *fields)
    candidate = identify_candidate(
        ModelValues(flags={"--model": "a"}), Target.parse({"modelFields": fields}), {}
    )
    assert model.id == candidate.id == identify(["--max-num-seqs=64", "--model=a"], *fields).id
    assert model.id != identify(["--model", "a", "--revision", "next"], *fields).id
    assert model.label == "arg:--model=a"


def test_written_flag_is_what_argparse_reads():
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", nargs="+")
    parser.add_argument("--port")
    parser.add_argument("--eager", action="store_true")
    generator = random.Random(0)
    for _ in range(300):
        groups = [
            generator.choice([[], ["--model", "a"], ["--model=a"], ["--model", "a", "b"]]),
            ["--port", "1"],
            ["--eager"],
        ]
        arguments = [argument for group in generator.sample(groups, 3) for argument in group]
        split = generator.randrange(len(arguments) + 1)
        container = {"command": ["serve", *arguments[:split]], "args": arguments[split:]}
        value = generator.choice([None, "x", "--x", ["x", "y"]])
        write_argument(container, "--model", value)
        assert container["command"][0] == "serve"
        parsed = parser.parse_args(list_arguments(container)[1:])
        assert vars(parsed) == {
            "model": [value] if isinstance(value, str) else value,
            "port": "1",
            "eager": True,
        }
        assert read_argument(container, "--model") == value


@pytest.mark.parametrize(
    ("address", "is_pinned"),
    [
        ("hf://org/a", False),
        ("hf://org/a@main", False),
        (f"hf://org/a@{'0' * 40}/x", True),
        (f"hf://org/a:{'0' * 40}", True),
    ],
)
def test_hub_address_needs_a_commit(address, is_pinned):
    assert (identify(["--model", address], "arg:--model").unpinned is None) == is_pinned
    assert identify(["--model", address], "args", allowMutableTags=True).unpinned is None
