import numpy as np
import pytest
from Bio.Seq import reverse_complement as biopython_reverse_complement

from glsw.errors import InputError, OptionError
from glsw.host.alphabets import (
    DNA,
    PROTEIN,
    check_letters,
    choose_alphabet,
    guess_alphabet,
    reverse_complement,
)
from glsw.host.sequences import SequenceSet

GENE = "ATGGCGTACCTTAGCGATCAGGTTAACCGT" * 4
ENZYME = "MKTAYIAKQRQISFVKSHFSRQLEERLGLIEVQ"


def sequences(*residues, source="db.fa"):
    return SequenceSet.of([(f"s{n} title", text) for n, text in enumerate(residues, 1)], source)


def choose(query, subject, requested="auto"):
    return choose_alphabet(requested, sequences(query, source="query.fa"), sequences(subject))


def spelled(alphabet, codes):
    return "".join(alphabet.letters[code] for code in codes)


@pytest.mark.parametrize("alphabet", [PROTEIN, DNA])
def test_letters_of_either_case_and_any_type_get_their_codes(alphabet):
    text = alphabet.letters
    for letters in (text, text.lower().encode(), np.frombuffer(text.encode(), np.uint8)):
        codes = alphabet.encode(letters)
        assert codes.dtype == np.uint8
        assert codes.tolist() == list(range(alphabet.size))


def test_aliases_and_foreign_letters():
    assert spelled(PROTEIN, PROTEIN.encode("UuOo@é")) == "CCXXXX"
    assert spelled(DNA, DNA.encode("UuXE")) == "TTNN"


def test_masking_hides_lower_case_only():
    assert spelled(PROTEIN, PROTEIN.codes(mask_lowercase=True)[list(b"WwUu*")]) == "WXCX*"
    assert spelled(DNA, DNA.codes(mask_lowercase=True)[list(b"AaUu")]) == "ANTN"


def test_reverse_complement_agrees_with_biopython():
    text = DNA.letters + "UX" + DNA.letters.lower() + "ux"
    letters = reverse_complement(np.frombuffer(text.encode(), np.uint8))
    assert letters.tobytes().decode() == biopython_reverse_complement(text)


@pytest.mark.parametrize(
    ("query", "subject", "expected"),
    [
        ("GTCTATCAC", "ATCTCGTATGATG", DNA),
        ("GATTACA", "GATTACA", DNA),
        ("ACGT", "ACGT", DNA),
        ("acguacguagc", GENE.lower(), DNA),
        ("GGNTGYGAYAARMGNTGG", GENE, DNA),
        ("WGATAR", GENE, DNA),
        ("NNNN", GENE, DNA),
        (GENE, GENE + "E", DNA),
        ("MKWCHY", ENZYME, PROTEIN),
        ("GAT", ENZYME, PROTEIN),
        ("GGGGSGGGGSGGGGS", ENZYME, PROTEIN),
        ("GAGAGAGAGAGAP", ENZYME, PROTEIN),
        ("WWWCCC", "WWWAACCC", PROTEIN),
        ("WCHMKY", "WACHMKY", PROTEIN),
        ("W" * 187, "W" * 187, PROTEIN),
        ("MKWUHYF", "MKWC*HYFW", PROTEIN),
        ("XXXX", "XXXX", PROTEIN),
    ],
)
def test_both_sets_decide(query, subject, expected, caplog):
    assert choose(query, subject) == choose(subject, query) == expected
    assert "mostly ambiguity codes" not in caplog.text


def test_a_genome_that_is_mostly_n_is_dna():
    genome = sequences("N" * 3_000_000 + GENE * 500 + "N" * 1_000_000)
    assert guess_alphabet(genome) == DNA
    with pytest.raises(InputError):
        choose_alphabet("auto", sequences(ENZYME), genome)


@pytest.mark.parametrize(("text", "expected"), [("MKWCHY", PROTEIN), ("GAT", DNA), ("NN", DNA)])
def test_one_set_alone_gets_the_likelier_alphabet(text, expected):
    assert guess_alphabet(sequences(text)) == expected


@pytest.mark.parametrize("dna", [GENE, "GATTACAGGC", "GTGYCAGCMGCCGCGGTAA"])
def test_a_mismatch_names_both_files_and_the_cure(dna):
    with pytest.raises(InputError, match=r"query.fa looks like DNA, but db.fa .*--alphabet"):
        choose(dna, ENZYME)
    with pytest.raises(InputError, match=r"query.fa looks like protein, but db.fa looks like DNA"):
        choose(ENZYME, dna)


def test_a_likely_peptide_read_as_dna_draws_a_warning(caplog):
    assert choose("MKWCHY", GENE) == DNA
    assert "query.fa is mostly ambiguity codes" in caplog.text


def test_a_requested_alphabet_is_taken():
    assert choose("GATTACA", ENZYME, "protein") == PROTEIN
    assert choose("WWW", "WWW", "dna") == DNA
    with pytest.raises(OptionError, match="'rna'"):
        choose(GENE, GENE, "rna")


@pytest.mark.parametrize("before", [0, 5, 2_500_000])
def test_a_letter_that_dna_lacks_is_located(before):
    records = sequences("acgtuxnRYSWKMBDHV", "A" * before + "eAF")
    with pytest.raises(InputError, match=rf"db.fa, record 2 \(s2\), position {before + 1}: 'e'"):
        check_letters(records, DNA)
    check_letters(records, PROTEIN)
