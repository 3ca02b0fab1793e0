"""Writes toy/, a model folder whose phones are pure tones, and toy-parts/, which has other graphs.

Usage: make-toy.py, with nnet-init, nnet-am-init, OpenFst's tools and plugins, and Kaldi's
arpa-to-const-arpa at hand. The results are checked in, so the tests need none of those.
"""

import math
import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
TONES = {"A": 400, "E": 800, "I": 1400, "O": 2200, "U": 3200}  # Hz
WORDS = {"red": "AE", "read": "AE", "green": "EIO", "blue": "OU", "go": "UA", "stop": "IAU"}
WORDS |= {"<b&w>": "IU", "o": "O"}
BINS = 20
PLACES = {"_B": "begin", "_E": "end", "_I": "internal", "_S": "singleton"}
PHONES = ["<eps>", "SIL"] + [sound + place for sound in ["SIL", *TONES] for place in PLACES]
DISAMBIGUATION = 2 * len(PHONES) - 1
HALF = math.log(2)


def write(name: str, text: str) -> None:
    (HERE / name).parent.mkdir(parents=True, exist_ok=True)
    (HERE / name).write_text(text.strip("\n") + "\n")


def run(command: str, text: str = "") -> str:
    return subprocess.check_output(["bash", "-ec", command], input=text, text=True, cwd=HERE)


def matrix(rows: list[list[float]]) -> str:
    return "[\n" + "\n".join(" ".join(f"{value:.4g}" for value in row) for row in rows) + " ]\n"


def pdf(phone: str) -> int:
    return ["SIL", *TONES].index(phone.split("_")[0])


def phones_of(word: str) -> list[int]:
    sounds = WORDS[word]
    places = ["_S"] if len(sounds) == 1 else ["_B", *["_I"] * (len(sounds) - 2), "_E"]
    return [PHONES.index(sound + place) for sound, place in zip(sounds, places)]


def write_acoustics() -> None:
    """A tone scores by how far its mel bin stands above the mean bin, and silence is constant."""
    low, high = (math.log(1 + hz / 700) for hz in (20, 4000))
    rows = [[0.0] * BINS + [0.05, 0, 5]]
    for hz in TONES.values():
        peak = round((math.log(1 + hz / 700) - low) / (high - low) * (BINS + 1)) - 1
        rows.append([(b == peak) - 1 / BINS for b in range(BINS)] + [0, 0.05, 0])
    write("weights", matrix(rows))
    count = len(PHONES) - 1
    tuples = " ".join(f"{p} 0 {pdf(PHONES[p])}" for p in range(1, count + 1))
    write(
        "transitions",
        f"""<TransitionModel> <Topology> <TopologyEntry>
        <ForPhones> {" ".join(map(str, range(1, count + 1)))} </ForPhones>
        <State> 0 <PdfClass> 0 <Transition> 0 0.5 <Transition> 1 0.5 </State> <State> 1 </State>
        </TopologyEntry> </Topology> <Triples> {count} {tuples} </Triples>
        <LogProbs> [ 0 {"-0.6931 " * 2 * count}] </LogProbs> </TransitionModel>""",
    )
    leaves = " ".join(f"CE {pdf(phone)}" for phone in PHONES[1:])
    write(
        "toy-parts/tree",
        f"ContextDependency 2 1 ToPdf TE 1 {count + 1} ( NULL {leaves} ) EndContextDependency",
    )
    (HERE / "toy/am").mkdir(parents=True)
    run(
        "nnet-init - - | nnet-am-init transitions - toy/am/final.mdl; rm weights transitions",
        f"""input-node name=input dim={BINS}
        input-node name=ivector dim=2
        component name=tones type=AffineComponent matrix=weights
        component-node name=tones component=tones input=Append(input, ReplaceIndex(ivector, t, 0))
        output-node name=output input=tones""",
    )
    write("toy/conf/fbank.conf", f"--sample-frequency=8000\n--num-mel-bins={BINS}")
    write(
        "toy/conf/model.conf",
        "--beam=13\n--acoustic-scale=1\n--frame-subsampling-factor=3\n--endpoint.silence-phones=1:2:3:4:5",
    )

    projection = [
        [0.02 * (b % BINS < 10) for b in range(3 * BINS)],
        [0.02 * (b % BINS >= 10) for b in range(3 * BINS)],
    ]
    write("toy/ivector/final.mat", matrix(projection))
    write("toy/ivector/splice.conf", "--left-context=1\n--right-context=1")
    write("toy/ivector/online_cmvn.conf", "--cmn-window=100")
    write(
        "toy/ivector/global_cmvn.stats", matrix([[1000.0] * BINS + [100], [11000.0] * BINS + [0]])
    )
    write(
        "toy/ivector/final.dubm",
        f"<DiagGMM> <WEIGHTS> [ 0.5 0.5 ] <MEANS_INVVARS> {matrix([[1, -1], [-1, 1]])}<INV_VARS> {matrix([[1, 1], [1, 1]])}</DiagGMM>",
    )
    write(
        "toy/ivector/final.ie",
        f"<IvectorExtractor> <w> [ ] <w_vec> [ ] <M> 2 {matrix([[1, 0], [0.5, 1]])}{matrix([[0.5, 1], [1, 0]])}"
        "<SigmaInv> [\n1\n0 1 ]\n[\n2\n0.5 1 ]\n<IvectorOffset> 5 </IvectorExtractor>",
    )


def lexicon_fst(ids: dict[str, int]) -> str:
    """State 0 comes before a word, 1 after one, and 2 after silence. Labels follow the phones."""
    lines = ["0", f"1 0 {DISAMBIGUATION} 0 {HALF}", f"1 2 2 0 {2 * HALF}", f"2 2 1 0 {HALF}"]
    lines += [f"2 0 {DISAMBIGUATION} 0 0"]
    prefixes: dict[tuple[int, ...], int] = {(): 0}
    for word in WORDS:
        phones = tuple(phones_of(word))
        for n, phone in enumerate(phones, 1):
            if phones[:n] not in prefixes:
                state = prefixes[phones[:n]] = len(prefixes) + 2
                lines += [f"{prefixes[phones[: n - 1]]} {state} {2 * phone} 0 {HALF}"]
                lines += [f"{state} {state} {2 * phone - 1} 0 {HALF}"]
        lines += [f"{prefixes[phones]} 1 {DISAMBIGUATION} {ids[word]} 0"]
    return "\n".join(sorted(lines, key=lambda line: not line.startswith("1 "))) + "\n"


def bigram_fst(ids: dict[str, int]) -> str:
    """State 0 starts, 1 has the unigrams, and 2 follows "go", after which "read" beats "red"."""
    lines = ["0 1 0 0 0", "1 2", f"2 1 0 0 {HALF}", f"2 1 {ids['read']} {ids['read']} 1"]
    for word in WORDS:
        lines += [
            f"1 {2 if word == 'go' else 1} {ids[word]} {ids[word]} {4 if word == 'read' else 2}"
        ]
    return "\n".join(lines) + "\n"


def write_graphs() -> None:
    ids = {word: n for n, word in enumerate(["<eps>", *WORDS, "<s>", "</s>"])}
    write("toy-parts/words.txt", "\n".join(f"{word} {n}" for word, n in ids.items()))
    write(
        "toy-parts/align_lexicon.int",
        "\n".join(f"{ids[w]} {ids[w]} {' '.join(map(str, phones_of(w)))}" for w in WORDS),
    )
    write("toy/graph/phones.txt", "\n".join(f"{phone} {n}" for n, phone in enumerate(PHONES)))
    write("toy/graph/disambig_tid.int", str(DISAMBIGUATION))
    write(
        "toy/graph/phones/word_boundary.int",
        "\n".join(
            f"{n} {PLACES.get(phone[-2:], 'nonword')}" for n, phone in enumerate(PHONES) if n
        ),
    )
    run("fstcompile | fstarcsort --sort_type=olabel >HCL", lexicon_fst(ids))
    run("fstcompile | fstarcsort >toy-parts/G.fst", bigram_fst(ids))
    run(
        "fstcompose HCL toy-parts/G.fst | fstrelabel --relabel_ipairs=/dev/fd/3 3<<<"
        f"'{DISAMBIGUATION} 0' >toy-parts/HCLG.fst; "
        "fstconvert --fst_type=olabel_lookahead --save_relabel_opairs=pairs HCL toy/graph/HCLr.fst"
    )
    labels = {int(old): int(new) for old, new in map(str.split, run("cat pairs").splitlines())} | {
        0: 0
    }
    ids = {word: labels[n] for word, n in ids.items() if n in labels}
    write("labels", "\n".join(f"{word} {n}" for word, n in ids.items()))
    run(
        "fstcompile | fstarcsort | fstsymbols --isymbols=labels --osymbols=labels | "
        "fstconvert --fst_type=ngram >toy/graph/Gr.fst; rm HCL pairs labels",
        bigram_fst(ids),
    )

    # The larger model likes "read" after "blue green" alone. Its words are those of words.txt.
    red, read, green, blue, start, end = 1, 2, 3, 4, len(WORDS) + 1, len(WORDS) + 2
    unigrams = "\n".join(f"{-3 if n == read else -1}\t{n}\t-0.1" for n in range(red, end + 1))
    run(
        f"arpa-to-const-arpa --bos-symbol={start} --eos-symbol={end} - toy-parts/G.carpa",
        f"\\data\\\nngram 1={end}\nngram 2=1\nngram 3=1\n\n\\1-grams:\n{unigrams}\n\n"
        f"\\2-grams:\n-0.5\t{blue} {green}\t-0.3\n\n\\3-grams:\n-0.2\t{blue} {green} {read}\n\n\\end\\\n",
    )


if __name__ == "__main__":
    for folder in "toy", "toy-parts":
        shutil.rmtree(HERE / folder, ignore_errors=True)
    write_acoustics()
    write_graphs()
