"""The model fields that `init` proposes for vLLM, SGLang, TGI and llama.cpp."""

import shlex

import pytest

from releasegate.scaffold.model_fields import detect_model
from releasegate.workloads.reader import identify_template

DIGEST, COMMIT = "@sha256:" + "7c" * 32, "a1" * 20
VLLM, TGI = "vllm/vllm-openai", "ghcr.io/huggingface/text-generation-inference"
LLAMA_CPP = "ghcr.io/ggml-org/llama.cpp:server-cuda"


def build_template(image, command="", args="", env=None, **pod_spec):
    container = {
        "name": "server",
        "image": image + DIGEST,
        "command": shlex.split(command),
        "args": shlex.split(args),
        "env": [{"name": name, "value": value} for name, value in (env or {}).items()],
        "volumeMounts": [
            {"name": volume["name"], "mountPath": f"/{volume['name']}"}
            for volume in pod_spec.get("volumes", [])
        ],
    }
    return {"spec": {"containers": [container], **pod_spec}}


def detect_fields(*arguments, **options):
    return detect_model(build_template(*arguments, **options), None, None, {})


@pytest.mark.parametrize(
    ("image", "command", "args", "flags", "tuning_args", "model_args"),
    [
        (VLLM, "", "org/v1 --max-num-seqs 8 -tp 2", {"0": "org/v1"}, "--max-model-len 9", "-q awq"),
        (VLLM, "", "--model=org/v1 --api-key k", {"--model": "org/v1"}, "--port 1", "--chat_template t"),
        ("own", "/bin/vllm serve", "gpt2 --seed 1", {"2": "gpt2", "--seed": "1"}, "-pp 2", "--revision r"),
        (
            "own",
            "python3 -m vllm.entrypoints.openai.api_server",
            "--model m --gpu_memory_utilization 0.9 --served-model-name bot",
            {"--model": "m"},
            "--enforce-eager",
            "--lora-modules a=b c=d",
        ),
        (
            "lmsysorg/sglang",
            "",
            "python3 -m sglang.launch_server --model-path m --tp 2 --mem-fraction-static 0.8",
            {"--model-path": "m"},
            "--max-running-requests 4",
            "--tokenizer-path t",
        ),
        (
            LLAMA_CPP,
            "",
            "-m a.gguf --ctx-size 8 --ctx-size-draft 4",
            {"-m": "a.gguf", "--ctx-size": "8", "--ctx-size-draft": "4"},
            "-t 4",
            "--lora b",
        ),
        (TGI, "", "--model-id m --num-shard 2", {"--model-id": "m"}, "--port 80", "--quantize eetq"),
        (
            LLAMA_CPP,
            "",
            "-m a.gguf -ngl 99 -c 4096 --temp 0",
            {"-m": "a.gguf", "--temp": "0"},
            "-t 4",
            "-hf b",
        ),
    ],
)
def test_only_a_model_flag_changes_the_model(image, command, args, flags, tuning_args, model_args):
    model = detect_fields(image, command, args)

    def get_model_id(extra_args):
        return identify_template(build_template(image, command, f"{args} {extra_args}"), model.target, {}).id

    assert model.values.flags == flags
    assert get_model_id(tuning_args) == model.identity.id != get_model_id(model_args)


@pytest.mark.parametrize(
    ("image", "env", "expected"),
    [
        (TGI, {"MODEL_ID": "m", "QUANTIZE": "awq", "PORT": "80", "HF_TOKEN": "t"}, ["MODEL_ID", "QUANTIZE"]),
        (
            LLAMA_CPP,
            {"LLAMA_ARG_HF_REPO": "m", "LLAMA_ARG_THINK": "none", "LLAMA_ARG_N_GPU_LAYERS": "9"},
            ["LLAMA_ARG_HF_REPO", "LLAMA_ARG_THINK"],
        ),
    ],
)
def test_variables_that_stand_for_model_flags_are_gated(image, env, expected):
    model = detect_fields(image, env=env)
    assert list(model.values.env) == expected and model.values.args is None


@pytest.mark.parametrize(
    ("command", "args", "cause"),
    [
        ("sh -c", "'vllm serve gpt2 --port 80'", "shell string"),
        ("", "--model a --model b", "repeated"),
        ("", "--port 80 gpt2", "no flag, variable or leading argument names the model"),
        ("", "--config /etc/server.yaml", "no flag, variable or leading argument names the model"),
    ],
)
def test_all_arguments_are_gated_if_single_ones_do_not_determine_the_model(command, args, cause):
    model = detect_fields(VLLM, command, args)
    assert model.target.model_fields_ == ["image", "command", "args"]
    assert cause in model.warnings[0]


def test_another_program_in_a_server_image_is_not_treated_as_the_server():
    assert detect_fields(VLLM, "python own.py", "--checkpoint a").target.model_fields_ == ["image", "args"]


def test_volume_that_a_model_flag_refers_to_is_gated():
    volumes = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in ("data", "cache")]
    model = detect_fields(VLLM, args="/data/v7 --download-dir /cache", volumes=volumes)
    assert list(model.values.volumes) == ["data"]


def test_absent_flags_past_the_limit_are_named_in_a_warning():
    model = detect_fields(VLLM, args="gpt2", env={f"PROMPT_{index}": "p" for index in range(8)})
    assert len(model.target.model_fields_) == 32 and "arg:--revision" in model.target.model_fields_
    assert model.warnings[0].endswith("is not held: --tool-call-parser, --logits-processors")


@pytest.mark.parametrize(
    ("args", "is_mutable", "warning_count"),
    [
        ("org/v1", False, 1),
        ("org/v1 --revision main", False, 1),
        (f"org/v1 --revision {COMMIT}", False, 0),
        ("hf://org/v1", True, 0),
        (f"hf://org/v1@{COMMIT}", False, 0),
    ],
)
def test_hub_model_without_a_commit_is_reported(args, is_mutable, warning_count):
    model = detect_fields(VLLM, args=args)
    assert (model.target.allow_mutable_tags, len(model.warnings)) == (is_mutable, warning_count)
