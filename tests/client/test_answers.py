import gzip
import math
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubekin._client.http import answer as answers
from kubekin._client.http.answer import Answer, NotHttpError

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"
CHUNKED = b"HTTP/1.1 201 Created\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\n1\r\n}\r\n0\r\n\r\n"
REFUSED = (
    b'HTTP/1.1 429 Slow\r\nwarning: 299 - "a"\r\nWARNING: 299 - "\xff"\r\n'
    b"Retry-After: 3 \r\nContent-Length: 0\r\n\r\n"
)
WHOLE = {
    OK: (200, b"{}", [], []),
    CHUNKED: (201, b"{}", [], []),
    REFUSED: (429, b"", ['299 - "a"', '299 - "\ufffd"'], ["3"]),
    b'HTTP/1.1 103 Hints\r\nWarning: 299 - "early"\r\n\r\n' + OK: (200, b"{}", [], []),
    OK.replace(b"\r\n", b"\n"): (200, b"{}", [], []),
    OK.replace(b"\r\n", b"\r\nFolded: a\r\n b\x01\r\n", 1): (200, b"{}", [], []),
    CHUNKED.replace(b"1\r\n{", b"1 \r\n{"): (201, b"{}", [], []),
    b"HTTP/1.1 204 No Content\r\n\r\n": (204, b"", [], []),
}


def seen(answer):
    assert answer.complete
    return answer.status, answer.take(), answer.header(b"warning"), answer.header(b"retry-after")


@given(st.sampled_from(sorted(WHOLE)), st.sets(st.integers(1, 120)))
def test_an_answer_reads_the_same_however_it_is_cut(data, cuts):
    answer = Answer()
    edges = [0, *sorted(cut for cut in cuts if cut < len(data)), len(data)]
    for start, end in pairwise(edges):
        assert not answer.complete
        answer.feed(data[start:end])
    assert (seen(answer), answer.keeps_alive) == (WHOLE[data], True)


@pytest.mark.parametrize("data", WHOLE)
def test_part_of_an_answer_is_no_answer(data):
    for length in range(len(data)):
        answer = Answer()
        answer.feed(data[:length])
        answer.feed_end()
        assert not answer.complete, length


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
    answer = Answer()
    answer.feed(data)
    assert (seen(answer), answer.keeps_alive) == (WHOLE[OK], False)


@pytest.mark.parametrize("header", [b"", b"Transfer-Encoding: identity\r\n"])
def test_a_body_of_no_stated_length_ends_with_the_connection(header):
    answer = Answer()
    answer.feed(b"HTTP/1.1 502 Bad Gateway\r\n%b\r\nno upstream" % header)
    assert not answer.complete
    answer.feed_end()
    assert (seen(answer), answer.keeps_alive) == ((502, b"no upstream", [], []), False)


@pytest.mark.parametrize(
    "data",
    [
        b"SSH-2.0-x\r\n",
        OK.replace(b"\r\n", b"\r\nContent-Length: 1\r\n", 1),
        CHUNKED.replace(b"\r\n", b"\r\nContent-Length: 1\r\n", 1),
        b"HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nX: " + b"y" * 100,
    ],
)
def test_what_is_not_an_answer_or_never_ends_is_refused(data, monkeypatch):
    monkeypatch.setattr(answers, "MAX_HEAD_BYTES", 100)
    with pytest.raises(NotHttpError):
        Answer().feed(data)


def test_the_answer_to_a_head_request_ends_with_its_head():
    answer = Answer(bodiless=True)
    answer.feed(OK.removesuffix(b"{}"))
    assert (seen(answer), answer.keeps_alive) == ((200, b"", [], []), False)


def test_a_compressed_body_is_whole_or_over_the_limit_or_refused():
    answer, packed = Answer(), gzip.compress(b"x" * 1000)
    answer.feed(b"HTTP/1.1 200 OK\r\nContent-Encoding: GZIP\r\n\r\n")
    assert answer.unpacked(packed, math.inf) == answer.unpacked(packed, 1000) == b"x" * 1000
    assert len(answer.unpacked(packed, 10)) == 11
    assert answer.unpacked(packed + packed, 2000) == b"x" * 2000
    assert len(answer.unpacked(packed + packed, 1000)) == 1001
    for damaged in (packed[:-1], packed + b"junk", b"plain"):
        with pytest.raises(NotHttpError):
            answer.unpacked(damaged, math.inf)
