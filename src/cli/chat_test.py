"""`assay chat`, through a pipe and on a terminal."""

import contextlib
import os
import pty
import select
import signal
import subprocess

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_a_conversation_equals_the_same_messages_over_http(assay, serve, real_model):
    folder = real_model(SMOL)
    questions = ["My name is Ada.", "What is my name?"]
    messages = []
    with serve(folder) as server:
        for question in questions:
            messages.append({"role": "user", "content": question})
            answer = server.call("/v1/chat/completions", {"messages": messages, "temperature": 0, "max_tokens": 16})[1]
            messages.append({"role": "assistant", "content": answer["choices"][0]["message"]["content"]})
    first, second = messages[1]["content"], messages[3]["content"]
    typed = "\ufeff" + "\r\n".join([*questions, " ", "/clear ", questions[0]])
    done = assay("chat", folder, "--temperature", 0, "--max-tokens", 16, stdin=typed)
    assert done.stdout == f"{first}\n{second}\n{first}\n"


def test_a_model_without_a_template_says_so(refusal, real_model):
    assert "--chat-template" in refusal("chat", real_model("openai-community/gpt2"), "-p", "hi")


def test_text_that_is_not_utf8_is_refused_at_its_own_byte(refusal, tiny):
    latin1 = os.fsdecode(b"caf\xe9")
    assert "The message is not valid UTF-8 at byte 3;" in refusal("chat", tiny("llama"), "-p", latin1)
    assert "system message is not valid UTF-8 at byte 3;" in refusal("chat", tiny("llama"), "--system", latin1)


def read_until(terminal, ending):
    seen = b""
    while ending not in seen:
        assert select.select([terminal], [], [], 120)[0], seen
        seen += os.read(terminal, 4096)
    return seen


@contextlib.contextmanager
def on_terminal(programs, *arguments):
    """Gives the process and its terminal. The process must end well with the test."""
    ours, theirs = pty.openpty()
    with subprocess.Popen([programs / "assay", "chat", *arguments], stdin=theirs, stdout=theirs, stderr=theirs) as chat:
        try:
            yield chat, ours
            assert chat.wait(60) == 0
        finally:
            chat.kill()
            os.close(ours)
            os.close(theirs)


def test_ctrl_c_stops_the_answer_and_not_the_program(programs, real_model, tmp_path):
    template = tmp_path / "raw.jinja"
    template.write_text("{{ messages[-1].content }}")
    # GPT-2 counts on until its context is full, which would be announced.
    flags = ["--temperature", "0", "--chat-template", template]
    with on_terminal(programs, real_model("openai-community/gpt2"), *flags) as (chat, terminal):
        for _ in range(2):
            assert b"length limit" not in read_until(terminal, b"\n> ")
            os.write(terminal, b"1, 2, 3, 4, 5,\n")
            read_until(terminal, b"7, 8")
            chat.send_signal(signal.SIGINT)
        assert b"length limit" not in read_until(terminal, b"\n> ")
        os.write(terminal, b"\x04")


def test_a_cut_line_and_an_unknown_command_never_reach_the_model(programs, tiny):
    with on_terminal(programs, tiny("llama"), "--max-tokens", "1") as (_, terminal):
        read_until(terminal, b"\n> ")
        for typed, reply in [(b"word " * 1000, b"cut that line at 4095 bytes"), (b"/help", b"/clear starts afresh,")]:
            os.write(terminal, typed + b"\n")
            assert reply in read_until(terminal, b"\n> ")
        os.write(terminal, b"/exit \n")
