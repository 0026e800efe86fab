from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubekin._client import answers
from kubekin._client.answers import Answer, AnswerReader, NotHttpError

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"
CHUNKED = b"HTTP/1.1 201 Created\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\n1\r\n}\r\n0\r\n\r\n"
REFUSED = (
    b'HTTP/1.1 429 Slow\r\nwarning: 299 - "a"\r\nWARNING: 299 - "\xff"\r\n'
    b"Retry-After: 3 \r\nContent-Length: 0\r\n\r\n"
)
WHOLE = {
    OK: Answer(200, b"{}", [], None),
    CHUNKED: Answer(201, b"{}", [], None),
    REFUSED: Answer(429, b"", ['299 - "a"', '299 - "\ufffd"'], "3"),
    b'HTTP/1.1 103 Hints\r\nWarning: 299 - "early"\r\n\r\n' + OK: Answer(200, b"{}", [], None),
    b"HTTP/1.1 204 No Content\r\n\r\n": Answer(204, b"", [], None),
}


@given(st.sampled_from(sorted(WHOLE)), st.sets(st.integers(1, 120)))
def test_an_answer_reads_the_same_however_it_is_cut(data, cuts):
    reader = AnswerReader()
    edges = [0, *sorted(cut for cut in cuts if cut < len(data)), len(data)]
    for start, end in pairwise(edges):
        assert reader.answer is None
        reader.feed(data[start:end])
    assert (reader.answer, reader.keeps_alive) == (WHOLE[data], True)


@pytest.mark.parametrize("data", WHOLE)
def test_part_of_an_answer_is_no_answer(data):
    for length in range(len(data)):
        reader = AnswerReader()
        reader.feed(data[:length])
        reader.feed_end()
        assert reader.answer is None, length


@pytest.mark.parametrize(
    "data",
    [
        OK + CHUNKED,
        OK + b"HTTP/1.1 4",
        OK + b"junk",
        OK.replace(b"\r\n", b"\r\nConnection: close\r\n", 1),
        OK.replace(b"1.1", b"1.0"),
    ],
)
def test_an_answer_stands_though_its_connection_cannot_be_used_again(data):
    reader = AnswerReader()
    reader.feed(data)
    assert (reader.answer, reader.keeps_alive) == (WHOLE[OK], False)


def test_a_body_of_no_stated_length_ends_with_the_connection():
    reader = AnswerReader()
    reader.feed(b"HTTP/1.1 502 Bad Gateway\r\n\r\nno upstream")
    assert reader.answer is None
    reader.feed_end()
    assert (reader.answer, reader.keeps_alive) == (Answer(502, b"no upstream", [], None), False)


@pytest.mark.parametrize(
    "data",
    [
        b"SSH-2.0-x\r\n",
        b"HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nX: " + b"y" * 100,
    ],
)
def test_what_is_not_an_answer_or_never_ends_is_refused(data, monkeypatch):
    monkeypatch.setattr(answers, "MAX_BYTES", 100)
    with pytest.raises(NotHttpError):
        AnswerReader().feed(data)
