import pytest

from detectors.samples import MAX_TEXT_LENGTH
from streams.discovery.launch import safe_arguments


def of_script(script):
    return safe_arguments({"command": ["/bin/bash", "-ec"], "args": [script]})


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        ("--max_num_seqs 8 --enforce-eager --dtype=half", "--dtype=half --enforce-eager --max-num-seqs=8"),
        ("-tp 2 --max-model-len 32k", "--max-model-len=32k --tensor-parallel-size=2"),
        ("--max-num-batched-tokens 512 --tokenizer-mode slow", "--max-num-batched-tokens=512 --tokenizer-mode=slow"),
        ("--port 8001 --host 10.0.0.1 --data-parallel-rank 3 --max-lora-rank 16", "--max-lora-rank=16"),
        ("--api-key 12345 67890 --hf-token=12345 --hf_tokens 12345 --ssl-keyfile a --db-password true", ""),
        ("--api-key --s3cret --block-size 16", "--block-size=16"),
        ("--model https://me:s3cret@host/m --tokenizer s3cret", "--model=… --tokenizer=…"),
        ("--middleware-backend redis://:s3cret@host", "--middleware-backend=…"),
        ("--kv-transfer-config.extra.password 12345", ""),
        ("--block-size $(SIZE)", "--block-size=…"),
        ("--block-size 16 $(MORE)", "--block-size=16 …"),
        ("--config a.yaml", "--config=… …"),
    ],
)
def test_a_list_and_a_script_keep_the_same_safe_flags(line, kept):
    line = f"vllm serve org/chat {line}"
    assert safe_arguments({"args": line.split()}) == of_script(line) == kept


def test_a_value_is_never_searched_for_flags():
    config = '{"password": "a --b 12345"}'
    assert (
        safe_arguments({"args": ["--kv-transfer-config", config, "--api-key=a --b 12345"]}) == "--kv-transfer-config=…"
    )
    assert of_script(f"vllm serve m --kv-transfer-config '{config}'") == "--kv-transfer-config=…"


def test_only_the_servers_command_in_a_script_counts():
    script = (
        "# Don't serve yet.\nlogin --code 12345 &&\nexec vllm serve $MODEL \\\n  --block-size 16 # --old 1\nend --x 1"
    )
    assert of_script(script) == "--block-size=16"


@pytest.mark.parametrize(
    "script",
    [
        "./start.sh --code 12345",
        "vllm serve m --name 'torn",
        "if a; then vllm serve m --headless; else vllm serve m; fi",
        "vllm serve m --api-key $(vault read --code 12345 -q)",
        "vllm serve m --api-key `vault read --code 12345`",
    ],
)
def test_nothing_is_claimed_of_a_script_that_is_not_understood(script):
    assert of_script(script) == "…"


@pytest.mark.parametrize("arguments", [["$(FLAGS)"], ["vllm serve m --block-size 16"]])
def test_nor_of_an_argument_that_may_hold_several(arguments):
    assert safe_arguments({"args": arguments}) == "…"


def test_a_list_that_is_cut_says_so():
    kept = safe_arguments({"args": [f"--flag-{n}=1" for n in range(200)]})
    assert len(kept) <= MAX_TEXT_LENGTH
    assert kept.endswith("=1 …")
