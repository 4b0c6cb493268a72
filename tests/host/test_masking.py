import numpy as np
import pytest

from glsw.host.alphabets import DNA, PROTEIN, reverse_complement
from glsw.host.scoring import masking
from glsw.host.sequences import offsets_of

# In lower case where segmasker and dustmasker of BLAST+ 2.12 mask them.
SEG_MASKED = [
    "qqqqqqqqqqqqqqMPSYPYAIYMYNICLKACQYSDSNMNAWCCppspppsppppsssss",
    "EMAFEETIEIPRVAPTASGKAADVDkeeeekknkkenenekeeekeennnkennekkekeIHRYAITNPYMSNHNTQIVWVIIPI",
    "QHNGVVMIERQSWgsgppgppgppgppgppgppsffsgpQISFQYMKALQFITagaaagaggaggaaDTYIFPPDSKFHMSM",
    "PADHFCFMAICRNEDDAIGMKCYAHQHNTGAMRLEKVTHTMGNKKVVMGWANKMNMWGHCQVGVYKQVIHEVIQINMHQS",
]
DUST_MASKED = [
    "aaaaaaaaaaaaTAGCTTACATCGCGGGATCGCCGCCGGACCTTGATCGGGCcacacacacacacacacacacaca",
    "TCCTACTATGCCTTACGCCAGTAATcagcagcagcagcagcagcagcagcagcagTGAGTTGATAGTGACTAGCAGAACA",
    "AGGTACCGCTCAGAGGTGGCaaaaaaaaaaaaaaaaataaaaaaataaatataaaaaaaaaTATATGGGGCAAAATCTACTGCCA",
    "AACCTACCACACATCTGGCTAGCGGAAAAACTTTTTTGCTCCCCGGAAGTGCTAATCAGTGCAATCTA",
]
AMINO_ACIDS = PROTEIN.letters[:20]
UBIQUITIN = "MQIFVKTLTGKTITLEVEPSDTIENVKAKIQDKEGIPPDQQRLIFAGKQLEDGRTLSDYNIQKESTLHLVLRLRGG"


def low_complexity(letters, alphabet):
    return masking.low_complexity(letters, np.array([0, len(letters)]), alphabet)


def looks_low_complexity(letters, alphabet):
    return len(masking.suspects(letters, np.array([0, len(letters)]), alphabet)) == 1


def ascii_of(text):
    return np.frombuffer(text.encode(), np.uint8)


def random_text(letters, length):
    return "".join(np.random.default_rng(length).choice(list(letters), length))


@pytest.mark.parametrize(
    ("text", "alphabet"),
    [(text, PROTEIN) for text in SEG_MASKED] + [(text, DNA) for text in DUST_MASKED],
)
def test_masks_are_ncbis_in_any_case(text, alphabet):
    expected = [letter.islower() for letter in text]
    assert low_complexity(ascii_of(text.upper()), alphabet).tolist() == expected
    assert low_complexity(ascii_of(text.lower()), alphabet).tolist() == expected


@pytest.mark.parametrize(("alphabet", "shortest"), [(PROTEIN, 12), (DNA, 7)])
def test_a_run_of_one_letter_is_masked_once_long_enough(alphabet, shortest):
    for length in (*range(15), 70_000):
        mask = low_complexity(ascii_of("A" * length), alphabet)
        assert mask.tolist() == [length >= shortest] * length


@pytest.mark.parametrize(("letter", "alphabet"), [("X", PROTEIN), ("N", DNA)])
def test_unknown_letters_are_no_repeat(letter, alphabet):
    assert not low_complexity(ascii_of(letter * 200), alphabet).any()
    assert not looks_low_complexity(ascii_of(letter * 200), alphabet)


@pytest.mark.parametrize(("letters", "alphabet"), [("AAEEKSTLGP", PROTEIN), ("AAATTCG", DNA)])
def test_a_mask_does_not_depend_on_its_place_in_a_long_sequence(letters, alphabet):
    text = random_text(letters, 65_520) + "AT" * 15 + random_text(letters, 1000)
    whole, part = (low_complexity(ascii_of(text[start:]), alphabet) for start in (0, 64_000))
    assert whole[65_525:65_545].all()
    assert np.array_equal(whole[65_000:], part[1000:])


def test_both_strands_are_masked_alike_and_rna_like_dna():
    text = random_text("AAATTCG", 3000)
    mask = low_complexity(ascii_of(text), DNA)
    assert 0 < mask.sum() < len(text)
    assert np.array_equal(mask[::-1], low_complexity(reverse_complement(ascii_of(text)), DNA))
    assert np.array_equal(mask, low_complexity(ascii_of(text.replace("T", "U")), DNA))


@pytest.mark.parametrize(
    ("text", "alphabet", "expected"),
    [
        (UBIQUITIN + random_text("NNEEKKDSIL", 150) + UBIQUITIN, PROTEIN, True),
        (UBIQUITIN + "q" * 40, PROTEIN, True),
        ("GPP" * 12, PROTEIN, True),
        (UBIQUITIN, PROTEIN, False),
        (UBIQUITIN + "HHHHHH", PROTEIN, False),
        (random_text(AMINO_ACIDS, 5000), PROTEIN, False),
        ("GGGGSGGGGSGGGGS", PROTEIN, False),
        ("", PROTEIN, False),
        (random_text("ACGT", 300) + "CA" * 20, DNA, True),
        (random_text("ACGT", 2000), DNA, False),
        ("CAG" * 10, DNA, True),
        ("T" * 18, DNA, False),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_which_queries_look_low_in_complexity(text, alphabet, expected):
    assert looks_low_complexity(ascii_of(text), alphabet) is expected


@pytest.mark.parametrize(("letters", "alphabet"), [("AEKSTLGPX", PROTEIN), ("ACGTN", DNA)])
def test_a_batch_is_judged_as_each_of_its_queries_alone(letters, alphabet, monkeypatch):
    rng = np.random.default_rng(5)

    def part():
        unit = rng.choice(list(letters), rng.choice([1, 1, 2, 3, 5, 40]))
        return "".join(np.resize(unit, rng.integers(1, 40)))

    each = [ascii_of("".join(part() for _ in range(rng.integers(1, 6)))) for _ in range(300)]
    batch = np.concatenate(each), offsets_of(map(len, each)), alphabet
    masks = [low_complexity(query, alphabet) for query in each]
    assert np.array_equal(masking.low_complexity(*batch), np.concatenate(masks))
    found = masking.suspects(*batch).tolist()
    monkeypatch.setattr(masking, "_LEAST_EXCESS", 0)
    assert found == [n for n, query in enumerate(each) if looks_low_complexity(query, alphabet)]
    assert 30 < len(found) < 270
