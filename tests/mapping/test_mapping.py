"""The mapper against a brute-force scan."""

import numpy as np
import pytest
from oracle import random_sequence

import glsw
from glsw.buffers import lists
from glsw.buffers.device import Device
from glsw.buffers.memory import Arena
from glsw.errors import DeviceMemoryError
from glsw.mapping import engines, mapper

PARTNERS = str.maketrans("ACGTN", "TGCAN")


def other_strand(text):
    return text.translate(PARTNERS)[::-1]


def brute_force(contigs, read, most):
    hits = []
    for number, (name, contig) in enumerate(contigs.items()):
        if not 12 <= len(read) <= len(contig):
            continue
        letters = np.frombuffer(contig.upper().encode(), np.uint8)
        sites = np.lib.stride_tricks.sliding_window_view(letters, len(read))
        is_clear = np.isin(sites, list(b"ACGT")).all(axis=1)
        for strand, text in (("+", read), ("-", other_strand(read))):
            counts = (sites != np.frombuffer(text.encode(), np.uint8)).sum(axis=1)
            for start in np.flatnonzero(is_clear & (counts <= most)).tolist():
                hits.append((int(counts[start]), number, start, strand, name))
    return [
        (name, at, at + len(read), strand, count) for count, _, at, strand, name in sorted(hits)
    ]


def status_of(hits):
    if not hits:
        return "unmapped"
    return "ambiguous" if len(hits) > 1 and hits[1][-1] == hits[0][-1] else "unique"


def problem(seed):
    """Repeats on both strands, Ns, tiny contigs, and reads that run over contigs' ends."""
    rng = np.random.default_rng(seed)

    def noise(length):
        return random_sequence(rng, length, "ACGT")

    def changed(text, count):
        letters = list(text)
        for place in rng.integers(len(letters), size=count):
            letters[place] = "ACGTN"[rng.integers(5)]
        return "".join(letters)

    repeat, half = noise(320), noise(10)
    contigs = {
        "a": noise(700) + repeat + "A" * 400 + other_strand(repeat) + "N" * 40 + noise(130),
        "tiny": noise(5),
        "b": half + other_strand(half) + "ACG" * 120 + changed(repeat, 5).lower() + "R" + noise(99),
        "c": noise(31),
    }
    whole = "".join(contigs.values()).upper().replace("R", "A")
    reads = ["A" * 30, "CGA" * 7, half + other_strand(half), contigs["c"], "ACGTACGTACG", "N" * 20]
    for length in [12, 13, 31, 32, 33, 63, 64, 65, 300, *rng.integers(14, 60, 40)]:
        start = rng.integers(len(whole) - length)
        read = changed(whole[start : start + length], rng.integers(8))
        reads.append(other_strand(read) if rng.integers(2) else read)
    ends = np.cumsum([len(contig) for contig in contigs.values()])
    reads += [whole[end - 20 + over : end + over] for end in ends[:-1] for over in (0, 1, 19, 20)]
    return contigs, reads


@pytest.fixture(params=["genome", "reads", "genome, 3.3", "reads, 3.3", "cpu"])
def engine(request, monkeypatch):
    """Which side is indexed, in which kind of shader. Gives the `device` to ask for."""
    monkeypatch.setattr(engines.GpuEngine, "_should_index", lambda *_: "reads" in request.param)
    if "3.3" in request.param:
        start = Device.__init__

        def without_compute(device, *arguments):
            start(device, *arguments)
            device.has_compute = False

        monkeypatch.setattr(Device, "__init__", without_compute)
    return "cpu" if request.param == "cpu" else "gl"


def check(contigs, reads, most, limit, **options):
    results = list(glsw.map_reads(contigs, reads, mismatches=most, **options))
    for read, result in zip(reads, results, strict=True):
        expected = brute_force(contigs, read, most)
        assert result.hits == expected[:limit], read
        assert result.status == status_of(expected), read


@pytest.mark.parametrize("most", range(7))
def test_every_hit_and_the_best(engine, most, monkeypatch):
    contigs, reads = problem(most)
    check(contigs, reads, most, None, all_hits=True, device=engine)
    monkeypatch.setattr(engines, "CHUNK_BASES", 333)
    check(contigs, reads, most, 1, device=engine)


@pytest.mark.parametrize("cap", [1, 2, 5, None])
def test_caps_and_chunks(engine, cap, monkeypatch):
    monkeypatch.setattr(engines, "CHUNK_BASES", 257)
    check(*problem(10), 2, cap, all_hits=True, max_hits=cap, device=engine, frame_budget=1)


def test_seeds_longer_than_the_directory(engine):
    contigs, reads = problem(11)
    check(
        contigs, [read for read in reads if len(read) > 40], 1, None, all_hits=True, device=engine
    )


def test_a_repeat_with_more_hits_than_one_list_holds(engine, monkeypatch):
    start = lists.ListShader.__init__

    def small(shader, *arguments):
        start(shader, *arguments)
        shader.capacity = 256

    monkeypatch.setattr(lists.ListShader, "__init__", small)
    contigs = {"poly": "C" + "A" * 3000 + "T" * 500}
    check(contigs, ["A" * 20, "A" * 9 + "C" + "A" * 9], 3, None, all_hits=True, device=engine)


def test_batches_of_a_file_share_the_genome(tmp_path, monkeypatch):
    contigs, reads = problem(12)
    monkeypatch.setattr(engines, "CHUNK_BASES", 999)
    monkeypatch.setattr(mapper, "MOST_READS", 7)
    (path := tmp_path / "r.fa").write_text("".join(f">r\n{read}\n" for read in reads))
    for device in ("gl", "cpu"):
        results = glsw.map_reads(contigs, path, device=device)
        assert [r.hits for r in results] == [brute_force(contigs, read, 2)[:1] for read in reads]


def test_a_genome_or_reads_with_nothing_to_match(engine):
    check({"n": "N" * 100}, ["ACGTACGTACGTA"], 2, 1, device=engine)
    check({"a": "ACGT" * 30}, ["ACG", "N" * 30], 2, 1, device=engine)
    check({"a": "ACGT" * 30}, ["ACG"], 2, 1, device=engine)


def test_work_that_the_driver_drops_is_an_error(monkeypatch):
    monkeypatch.setattr(lists.ListShader, "run", lambda *_: None)
    with pytest.raises(glsw.DeviceError, match="cut a job short"):
        list(glsw.map_reads(*problem(0), device="gl"))


def test_chunks_shrink_when_video_memory_runs_out(monkeypatch):
    texture = Arena.texture

    def scarce(arena, size, components, *rest):
        if components == 2 and size[0] * size[1] > 2000:
            raise DeviceMemoryError("out of video memory.")
        return texture(arena, size, components, *rest)

    monkeypatch.setattr(Arena, "texture", scarce)
    monkeypatch.setattr(engines.GpuEngine, "_should_index", lambda *_: False)
    monkeypatch.setattr(engines, "CHUNK_BASES", 4096)
    monkeypatch.setattr(engines, "_SMALLEST_CHUNK", 16)
    check(*problem(1), 2, 1, device="gl")
