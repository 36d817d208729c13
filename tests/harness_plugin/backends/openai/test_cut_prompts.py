"""A server that cuts a long prompt, and answers as if it had read it all."""

import pytest

from tests.fake_server import prompt_of

CONTEXT = 2048


@pytest.mark.parametrize("cut_to", [CONTEXT, CONTEXT // 2 + 2])
@pytest.mark.parametrize("sizes", [(5, 900, 1900, 2100, 9000), (2100, 1900, 900, 5)])
def test_a_cut_prompt_is_shortened_and_marked(serve, load, ask, cut_to, sizes):
    fake = serve()
    complete = fake.completion

    def cutting(body):
        reply = complete(body)
        if reply["usage"]["prompt_tokens"] > CONTEXT:
            reply["usage"]["prompt_tokens"] = cut_to
        return reply

    fake.completion = cutting
    found = ask(load(fake, methods="softmax", num_concurrent=1), *("word " * n for n in sizes))
    assert [bool(x.shortened) for x in found] == [n > CONTEXT for n in sizes]


def test_a_server_that_reads_everything_is_seldom_checked(serve, load, ask):
    fake, texts = serve(), ["word " * n for n in range(450, 1100, 50)]
    assert not any(x.shortened for x in ask(load(fake, methods="softmax"), *texts))
    assert 1 <= sum(prompt_of(body).endswith(" the") for body in fake.asked) <= 2
