"""`assay chat`, through a pipe and on a terminal."""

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
    typed = "\r\n".join([*questions, "/clear", questions[0]])
    done = assay("chat", folder, "--temperature", 0, "--max-tokens", 16, stdin=typed)
    assert done.stdout == f"{first}\n{second}\n{first}\n"


def test_a_model_without_a_template_says_so(refusal, real_model):
    assert "--chat-template" in refusal("chat", real_model("openai-community/gpt2"), "-p", "hi")


def read_until(terminal, ending):
    seen = b""
    while ending not in seen:
        assert select.select([terminal], [], [], 120)[0], seen
        seen += os.read(terminal, 4096)
    return seen


def test_ctrl_c_stops_the_answer_and_not_the_program(programs, real_model, tmp_path):
    template = tmp_path / "raw.jinja"
    template.write_text("{{ messages[-1].content }}")
    ours, theirs = pty.openpty()
    # GPT-2 counts on until its context is full, which would be announced.
    command = ["chat", real_model("openai-community/gpt2"), "--temperature", "0", "--chat-template", template]
    with subprocess.Popen([programs / "assay", *command], stdin=theirs, stdout=theirs, stderr=theirs) as chat:
        try:
            for _ in range(2):
                assert b"length limit" not in read_until(ours, b"\n> ")
                os.write(ours, b"1, 2, 3, 4, 5,\n")
                read_until(ours, b"7, 8")
                chat.send_signal(signal.SIGINT)
            assert b"length limit" not in read_until(ours, b"\n> ")
            os.write(ours, b"\x04")
            assert chat.wait(60) == 0
        finally:
            chat.kill()
