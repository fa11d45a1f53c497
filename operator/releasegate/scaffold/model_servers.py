"""The flags and variables that select or change the model in vLLM, SGLang, TGI and llama.cpp."""

import re
from dataclasses import dataclass
from itertools import takewhile

from releasegate.json_types import Json
from releasegate.workloads.arguments import is_flag, list_arguments, may_denote_flag

# Flags that affect capacity, placement, networking or logging. Any other flag that is present is gated.
_TUNING_FLAG = re.compile(
    r"--(host(name)?|(.*-)?port|(.*-)?(parallel|batch|batched|ubatch|batching|threads|workers|timeout|log"
    r"|logging|verbose|verbosity|metrics|otlp|ssl|cors|ngrok|cuda-?graphs?|prefix-caching|chunked-prefill"
    r"|offload|memory-utilization|mem(ory)?-fraction|gpu-layers|num-seqs|executor)(-.*)?"
    r"|(tp|dp|pp|ep)(-size)?|max-(model-len|input-(length|tokens)|(total|prefill|waiting)-tokens"
    r"|(concurrent|running|queued)-requests|(cpu-)?loras|lora-rank)|context-length|ctx-size|num-shard|sharded"
    r"|enforce-eager|swap-space|block-size|compilation-config|disable-(radix-cache|custom-all-reduce)"
    r"|schedul(e|ing)-policy|async-scheduling|download-dir|huggingface-hub-cache|served-model-name|alias"
    r"|json-output|usage-stats|nnodes|node-rank|dist-init-addr|master-addr|flash-attn|mlock|no-mmap"
    r"|(no-)?(web)?ui|split-mode|tensor-split|main-gpu|device|cache-(ram|reuse)|endpoint-.*)"
    r"|-(tp|pp|dp|ep|cc|O\d?|[abcptv]|tb|ub|np|cb|fa|ngl|sm|ts|mg|to|dev|hft)"
)


@dataclass(frozen=True)
class ModelServer:
    name: str
    image_pattern: str
    """Matches an image whose entrypoint is the server."""
    program_pattern: str
    """Matches the last argument of the command that starts the server."""
    selector_flags: str
    """The flags that name the model."""
    modifier_flags: str
    """The flags that change the model's output, most important first."""
    variable_prefix: str | None = None
    """The server reads --some-flag from the variable PREFIXSOME_FLAG. None if it reads no flag that way."""

    @property
    def flags(self) -> list[str]:
        return f"{self.selector_flags} {self.modifier_flags}".split()

    def get_variable_flag(self, variable: str) -> str | None:
        """Return the flag that `variable` sets, if that flag may change the model."""
        if self.variable_prefix is None or not variable.startswith(self.variable_prefix):
            return None
        flag = "--" + variable.removeprefix(self.variable_prefix).lower().replace("_", "-")
        return flag if flag in self.flags or (self.variable_prefix and not _is_tuning_flag(flag)) else None


MODEL_SERVERS = (
    ModelServer(
        "vLLM",
        r"vllm",
        r"vllm serve|vllm\.entrypoints\.[\w.]*api_server",
        "--model",
        "--revision --quantization -q --dtype --lora-modules --enable-lora --tokenizer --tokenizer-revision "
        "--chat-template --config --hf-overrides --generation-config --override-generation-config "
        "--kv-cache-dtype --code-revision --hf-config-path --tokenizer-mode --default-chat-template-kwargs "
        "--quantization-config --load-format --reasoning-parser --tool-call-parser --logits-processors",
    ),
    ModelServer(
        "SGLang",
        r"sglang",
        r"sglang serve|sglang\.launch_server",
        "--model-path --model",
        "--revision --quantization --dtype --lora-paths --enable-lora --tokenizer-path --chat-template "
        "--config --json-model-override-args --sampling-defaults --preferred-sampling-params "
        "--kv-cache-dtype --quantization-param-path --tokenizer-mode --hf-chat-template-name "
        "--default-chat-template-kwargs --completion-template --load-format --reasoning-parser "
        "--tool-call-parser",
    ),
    ModelServer(
        "TGI",
        r"text-generation-inference",
        r"text-generation-launcher",
        "--model-id",
        "--revision --quantize --dtype --lora-adapters --tokenizer-config-path --kv-cache-dtype "
        "--weights-cache-override --rope-scaling --rope-factor --watermark-gamma --watermark-delta",
        variable_prefix="",
    ),
    ModelServer(
        "llama.cpp",
        r"llama\.cpp:server",
        r"llama-server",
        "--model -m --hf-repo -hf -hfr --model-url -mu --docker-repo -dr --models-dir --models-preset",
        "--hf-file -hff --lora --lora-scaled --chat-template --chat-template-file --override-kv "
        "--control-vector --control-vector-scaled --mmproj -mm --chat-template-kwargs --cache-type-k -ctk "
        "--cache-type-v -ctv",
        variable_prefix="LLAMA_ARG_",
    ),
)


@dataclass(frozen=True)
class ServerInvocation:
    """How a container starts a known server."""

    server: ModelServer
    argument_names: list[str]
    """The NAME of arg:NAME for the positional model, and for each flag that is present and is not tuning."""
    variables: list[str]
    """The variables that are set, and that stand for such a flag."""

    @property
    def absent_flags(self) -> list[str]:
        return [flag for flag in self.server.flags if flag not in self.argument_names]

    @property
    def has_model_selector(self) -> bool:
        names = [*self.argument_names, *map(self.server.get_variable_flag, self.variables)]
        return any(name and (name.isdigit() or name in self.server.selector_flags.split()) for name in names)


def detect_invocation(container: Json) -> ServerInvocation | None:
    arguments = list_arguments(container)
    for server in MODEL_SERVERS:
        for index in range(len(arguments)):
            if re.search(rf"(^|[\s/])({server.program_pattern})(\s|$)", " ".join(arguments[: index + 1])):
                return _build_invocation(server, container, index + 1)
    for server in () if container.get("command") else MODEL_SERVERS:
        if re.search(server.image_pattern, container.get("image", "").rpartition("/")[2]):
            return _build_invocation(server, container, 0)
    return None


def _build_invocation(server: ModelServer, container: Json, start_index: int) -> ServerInvocation:
    """`start_index` is the index of the first argument that the server itself parses."""
    arguments = list_arguments(container)[start_index:]
    positional = takewhile(lambda argument: not is_flag(argument), arguments)
    flags = [re.split(r"[=.\s]", argument)[0].replace("_", "-") for argument in filter(is_flag, arguments)]
    gated = [*server.flags, *(flag for flag in flags if not _is_tuning_flag(flag))]
    names = [
        *(str(index) for index, _ in enumerate(positional, start_index)),
        # A tuning flag that could abbreviate a gated one must be gated too, or no model can be resolved.
        *(flag for flag in dict.fromkeys(flags) if any(may_denote_flag(flag, other) for other in gated)),
    ]
    variables = [entry["name"] for entry in container.get("env") or []]
    return ServerInvocation(server, names, list(filter(server.get_variable_flag, variables)))


def _is_tuning_flag(flag: str) -> bool:
    return _TUNING_FLAG.fullmatch(flag) is not None
