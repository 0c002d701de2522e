"""The wire protocol, as proto/ specifies it, through a stock gRPC client."""

import hashlib
import time

import grpc
import numpy as np
import pytest
from e2e.stock import FLOAT32, UINT8, Error, Stream, ref, service_pb
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from support import module_path, wait_until

MIB = 1 << 20


@pytest.fixture
def stream(server):
    with Stream(server.address) as opened:
        yield opened


def assert_fails(reply, kind, words):
    assert reply.error.kind == kind, reply
    assert words in reply.error.message.decode()


def assert_stream_ends(stream, code, words):
    with pytest.raises(grpc.RpcError) as ended:
        stream.replies(100)
    assert ended.value.code() == code
    assert words in ended.value.details()


def test_one_message_loads_uploads_calls_and_reads_back(stream):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    call = {"function": ref(2), "arguments": [{"ref": ref(3, move=True)}]}
    stream.send(
        operations=[
            {"id": 1, "load": {"content": {}}, "data": module_path("fixtures").read_bytes()},
            {"id": 2, "find_function": {"module": ref(1), "name": "increment"}},
            {
                "id": 3,
                "new_tensor": {"layout": {"dtype": FLOAT32, "shape": x.shape}},
                "data": x.tobytes(),
            },
            {"id": 4, "call": call},
            {"id": 5, "read_tensor": {"tensor": ref(4, part=1)}},
        ]
    )
    stream.half_close()
    *_, called, read = stream.replies(5)
    assert called.value.tuple.items[1].bool_value, "the moved buffer was reused"
    y = np.frombuffer(read.data, np.float32).reshape(read.tensor.shape)
    np.testing.assert_array_equal(y, x + 1)
    assert stream.welcome.version == 1
    assert list(stream.responses) == []


def test_chunks_of_any_size_round_trip(stream):
    data = np.random.default_rng(0).bytes(5 * MIB + 3)
    layout = {"dtype": UINT8, "shape": [len(data)]}
    upload = {"new_tensor": {"layout": layout}, "data": data[:10], "more_data": len(data) - 10}
    stream.send(operations=[{"id": 1, **upload}])
    for start, end in [(10, 11), (11, 3 * MIB), (3 * MIB, len(data))]:
        stream.send(chunk=data[start:end])
    stream.send(operations=[{"id": 2, "read_tensor": {"tensor": ref(1)}}])
    stream.half_close()
    read = stream.replies(2)[1]
    assert read.data + b"".join(response.chunk for response in stream.responses) == data


def test_health_reflection_and_info_answer_beside_a_busy_session(server, stream):
    hangs = stream.function(module_path("faults"), "hangs")
    stream.send(operations=[{"id": 10, "call": {"function": hangs}}])
    assert next(stream.responses).standard_output.startswith(b"worker")

    health = health_pb2_grpc.HealthStub(stream.channel).Check(health_pb2.HealthCheckRequest())
    assert health.status == health.SERVING
    reflection = ProtoReflectionDescriptorDatabase(stream.channel)
    assert "farcall.v1.Farcall" in reflection.get_services()
    assert reflection.FindFileContainingSymbol("farcall.v1.Request").name.endswith("session.proto")
    assert stream.stub.GetInfo(service_pb.GetInfoRequest()).modules == ["builtin"]
    with Stream(server.address) as other:
        assert other.run(get_usage={}).usage.handles == 0

    with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
        stream.stub.Cancel(service_pb.CancelRequest(secret=b"guess", through_id=10))
    stream.stub.Cancel(service_pb.CancelRequest(secret=stream.welcome.secret, through_id=10))
    assert stream.replies(1)[0].error.kind == Error.CANCELLED


def test_zero_unknown_duplicate_released_and_foreign_handles_are_refused(server, stream):
    new = {"new_tensor": {"layout": {"dtype": UINT8, "shape": [1]}}}
    made = stream.run(**new, data=b"a").id
    for bad_id in (0, made):
        assert_fails(stream.run(**new, id=bad_id, data=b"b"), Error.BAD_ARGUMENT, "not above")
    assert stream.run(read_tensor={"tensor": ref(made)}).data == b"a"
    for unknown in (ref(0), ref(2**64 - 1), ref(made, part=1)):
        assert_fails(stream.run(read_tensor={"tensor": unknown}), Error.NOT_FOUND, "no handle")
    with Stream(server.address) as other:
        other.last_id = 50
        assert_fails(other.run(read_tensor={"tensor": ref(made)}), Error.NOT_FOUND, "no handle")
    assert not stream.run(release=[ref(made)]).HasField("error")
    assert_fails(stream.run(read_tensor={"tensor": ref(made)}), Error.NOT_FOUND, "released")
    assert_fails(stream.run(release=[ref(made)]), Error.NOT_FOUND, "released")


@pytest.mark.parametrize(
    ("layout", "data", "words"),
    [
        ({"dtype": UINT8, "shape": [2, -1]}, b"", "negative dimension"),
        ({"dtype": FLOAT32, "shape": [2**62]}, b"", "overflows"),
        ({"dtype": UINT8, "shape": [0, 2**62, 4]}, b"", "overflows"),
        ({"dtype": UINT8, "shape": [1] * 65}, b"x", "more than 64 dimensions"),
        ({"dtype": {"code": 99, "bits": 8}}, b"x", "unknown dtype"),
        ({"dtype": {"code": 2, "bits": 288}}, b"x", "is unknown"),
        ({"shape": [1]}, b"x", "unknown dtype"),
        ({"dtype": FLOAT32, "shape": [2]}, b"short", "takes 8 bytes, but 5 were sent"),
    ],
)
def test_an_impossible_tensor_is_an_error(stream, layout, data, words):
    assert_fails(stream.run(new_tensor={"layout": layout}, data=data), Error.BAD_ARGUMENT, words)
    assert stream.run(get_usage={}).usage.tensor_bytes == 0


def test_malformed_calls_fail_one_by_one(stream):
    echo = stream.function(module_path("fixtures"), "echo")
    deep = {}
    for _ in range(25):
        deep = {"list": {"items": [deep]}}
    for argument, words in [
        (deep, "nest only 24 deep"),
        ({"long_string": {"size": 9}}, "the data has only 0"),
        ({"object": {"kind": "TENSOR", "ref": ref(64)}}, "send its `ref`"),
        ({"map": {"entries": [{"key": b"k"}, {"key": b"k"}]}}, "twice"),
    ]:
        reply = stream.run(call={"function": echo, "arguments": [argument]})
        assert_fails(reply, Error.BAD_ARGUMENT, words)
    number = stream.run(call={"function": echo, "arguments": [{"int_value": 3}]})
    assert number.value.int_value == 3
    assert_fails(stream.run(call={"function": ref(number.id)}), Error.BAD_ARGUMENT, "be called")
    assert_fails(stream.run(read_tensor={"tensor": echo}), Error.BAD_ARGUMENT, "not a tensor")
    assert_fails(stream.run(list_functions={"module": echo}), Error.BAD_ARGUMENT, "not a module")
    assert_fails(stream.run(load={}), Error.BAD_ARGUMENT, "what to load")
    wrong_hash = {"content": {"sha256": hashlib.sha256(b"other").digest()}}
    assert_fails(stream.run(load=wrong_hash, data=b"this"), Error.BAD_ARGUMENT, "SHA-256")


ANNOUNCE = {"id": 1, "put_file": {"name": b"f"}, "more_data": 4}


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        ([{"chunk": b"x"}], "no operation had announced"),
        ([{"operations": [ANNOUNCE]}, {"chunk": b"12345"}], "more data than"),
        ([{"operations": [ANNOUNCE]}, {"operations": [{"id": 2}]}], "less data than"),
        ([{"operations": [ANNOUNCE]}, {"operations": [{"id": 2}], "data_error": {}}], "data_error"),
        ([{"operations": [ANNOUNCE, {"id": 2}]}], "must be the last"),
        ([{"operations": [{"id": 1}], "chunk": b"x"}], "not a valid Request"),
    ],
)
def test_breaking_the_framing_ends_the_stream(stream, messages, words):
    for message in messages:
        stream.send(**message)
    assert_stream_ends(stream, grpc.StatusCode.INVALID_ARGUMENT, words)


def test_versions_that_do_not_meet_are_named(server):
    with Stream(server.address, hello={"min_version": 7, "max_version": 9}) as stream:
        assert_stream_ends(stream, grpc.StatusCode.UNIMPLEMENTED, "7 to 9, but the server speaks 1")


def test_a_client_that_never_reads_stalls_itself_and_not_the_server(start_server):
    server = start_server()
    with Stream(server.address) as stream:
        layout = {"dtype": UINT8, "shape": [8 * MIB]}
        tensor = stream.run(new_tensor={"layout": layout, "element": b"x"}).id
        before = server.memory()
        stream.send(
            operations=[{"id": 2 + i, "read_tensor": {"tensor": ref(tensor)}} for i in range(100)]
        )
        for i in range(200):
            stream.send(operations=[{"id": 200 + i, "data": bytes(MIB)}])
        time.sleep(1.5)
        assert server.memory() - before < 96 * MIB, "800 MiB were asked for and 200 sent"
        with Stream(server.address) as other:
            assert other.run(get_usage={}).usage.handles == 0
    wait_until(lambda: len(server.workers()) == 1)
