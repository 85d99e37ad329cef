"""Public data sets as tidy tables, with RTs in seconds.

A file is read from the directory that `BAYES_RT_DATA` names, or else downloaded from a pinned
commit. Its SHA-256 digest is verified either way. No row is removed: an invalid key press becomes
a missing response, which a `Model` counts and excludes.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pooch

from bayes_rt.trials.files import read_r_data
from bayes_rt.utils.errors import InputError, build_unknown_name_error

HOST = "https://raw.githubusercontent.com"
_PERCEPTION_LAB = "PerceptionCognitionLab/data0/3ae53d2f844b68fb26778abdd7c0cf9b60badd22"
_CONFIDENCE_DATABASE = (
    "nmningmei/decoding_confidence_dataset/ab330d4f6ba093aa65efa10ad26143eecf454a61/data"
)


@dataclass(frozen=True)
class Dataset:
    """The source of one data set, and its reader."""

    location: str
    """The file's path below `HOST`, which includes a commit hash."""
    sha256: str
    credit: str
    """The citation and the licence."""
    read_table: Callable[[Path], pd.DataFrame]


def _read_headerless(path: Path, column_names: str) -> pd.DataFrame:
    """Read a whitespace-separated file, given its space-separated column names."""
    return pd.read_csv(path, sep=r"\s+", header=None, names=column_names.split())


def _read_r_table(path: Path) -> pd.DataFrame:
    """Read an R data frame, converting its factors to text."""
    table = read_r_data(path, set()).reset_index(drop=True)
    return table.astype(dict.fromkeys(table.select_dtypes("category"), str))


def _read_ld5(path: Path) -> pd.DataFrame:
    table = _read_headerless(path, "subject block trial stimulus response rt error")
    digit = np.array([2, 3, 4, 6, 7, 8])[table["stimulus"]]
    return table.drop(columns="error").assign(
        digit=digit,
        distance=np.abs(digit - 5),
        stimulus=np.where(digit < 5, "below", "above"),
        response=table["response"].map({0: "below", 1: "above"}),
        rt=table["rt"] / 1000,
    )


def _read_speed_acc(path: Path) -> pd.DataFrame:
    table = _read_r_table(path)
    return table.assign(response=table["response"].where(table["response"] != "error"))


def _read_stroop_simon(path: Path) -> pd.DataFrame:
    names = "task subject block trial stimulus distractor congruency response accuracy rt unused"
    table = _read_headerless(path, names).drop(columns="unused")
    is_valid_key = table["response"] < 3
    return table.assign(
        task=table["task"].map({1: "stroop", 0: "simon"}),
        congruency=table["congruency"].map({0: "incongruent", 1: "congruent", 2: "neutral"}),
        response=table["response"].where(is_valid_key).astype("Int64"),
    )


def _read_absolute_identification(path: Path) -> pd.DataFrame:
    names = "subject block trial condition set stimulus response accuracy rt"
    table = _read_headerless(path, names)
    # The file prefixes letters to its numbers.
    table = table.apply(lambda column: column.astype(str).str.replace(r"^[a-z]+", "", regex=True))
    table = table.astype(int)
    is_valid_key = table["response"] != 13
    return table.assign(
        response=table["response"].where(is_valid_key).astype("Int64"), rt=table["rt"] / 1000
    )


def _read_confidence_database(path: Path) -> pd.DataFrame:
    names = {"subj_idx": "subject", "rt_decconf": "rt", "rt_dec": "rt", "raw_response": "rating"}
    return pd.read_csv(path).rename(columns=str.lower).rename(columns=names)


def _read_masked_orientation(path: Path) -> pd.DataFrame:
    table = _read_r_table(path).rename(columns={"participant": "subject"})
    return table.assign(exposure=table["SOA"] / 1000)


def _read_forstmann(path: Path) -> pd.DataFrame:
    names = {"subjects": "subject", "E": "instruction", "S": "stimulus", "R": "response"}
    return _read_r_table(path).rename(columns=names)


DATASETS = {
    "ld5": Dataset(
        f"{_PERCEPTION_LAB}/lexDec-dist5/ld5.all",
        "23cd469a7d7e5713d92cfb75d1abe3d00ed9bc9ff4b523881ad93b875938f3b6",
        "Rouder et al. 2005; free use",
        _read_ld5,
    ),
    "speed_acc": Dataset(
        "rtdists/rtdists/e2310c80f797151d0cd85da68e8deed13c42eca9/data/speed_acc.RData",
        "991429ecb0a6711dd32422ee4cff9eb7d3010c9de9434387aa36b8788e573f62",
        "Wagenmakers et al. 2008; GPL 3 or later",
        _read_speed_acc,
    ),
    "stroop_simon": Dataset(
        f"{_PERCEPTION_LAB}/contexteffects/StroopSimonAPP2010/allsi2.dat",
        "78bc530fa31dbcada5aa6806de63968c005db264c30ab34b99f8b6f6e4ee1c01",
        "Pratte et al. 2010; free use",
        _read_stroop_simon,
    ),
    "yeon_2019": Dataset(
        f"{_CONFIDENCE_DATABASE}/data_Yeon_2019.csv",
        "b9e52771a8ac553f7eb62ee7c8371b3c6479b363382b24b3ef891cc076802df6",
        "Yeon & Rahnev 2019; Confidence Database (Rahnev et al. 2020), reported to be CC0",
        _read_confidence_database,
    ),
    "morey_2003": Dataset(
        "richarddmorey/absoluteJudgmentCalibration/"
        "bff3c39da6f4f790e3546d3aadb44b4739833199/data/exp1.txt",
        "c33b81bcf17f57c0a0fd030d241dc1be0c36d1fab1eca1b32726284f0cd3a203",
        "Morey 2003; CC BY 2.0",
        _read_absolute_identification,
    ),
    "rahnev_2013": Dataset(
        f"{_CONFIDENCE_DATABASE}/data_Rahnev_2013.csv",
        "c5003b83a1c71ee72937a904b76f9de998b824653798af56be955d842401d6c0",
        "Rahnev et al. 2013; Confidence Database (Rahnev et al. 2020), reported to be CC0",
        _read_confidence_database,
    ),
    "adler_2018": Dataset(
        "wtadler/confidence/7ac4da2d15605c6a083f53726caa62e4493693f1/"
        "human_data/for_rahnev_database/data_Adler_2018_Expt1.csv",
        "4b562daeb314fed427610883b09d672ee6db64b76961d715b08af64d119d15b2",
        "Adler & Ma 2018; MIT",
        _read_confidence_database,
    ),
    "kantner_2012": Dataset(
        f"{_CONFIDENCE_DATABASE}/data_Kantner_2012_E1.csv",
        "09b2006168f68fbb4748f75ac2a12feebb80455ed50fdd0dab24a746b84717c8",
        "Kantner & Lindsay 2012; Confidence Database (Rahnev et al. 2020), reported to be CC0",
        _read_confidence_database,
    ),
    "hellmann_2023": Dataset(
        "SeHellmann/dynConfiR/bfc7624b12716503fd62298fb53d1d065aef932d/"
        "data/ConfidenceOrientation.RData",
        "75b3e4cb8260f4a9b9c266dfb9a0ef5b4e90458929a49b3ac81682c42d39e6b1",
        "Hellmann et al. 2023; GPL 3 or later",
        _read_masked_orientation,
    ),
    "forstmann_2008": Dataset(
        "ampl-psych/EMC2/5705b3898d75de5f5f3613bfde77a8b028b76dd6/data/forstmann.rda",
        "46d7116740f74d545b9b3d1ca4c1a73a2303e8db580135e3c0936cb7d96641aa",
        "Forstmann et al. 2008, as shipped with EMC2; GPL 3 or later",
        _read_forstmann,
    ),
}


def fetch_file(dataset: Dataset) -> Path:
    """Return the path of a data set's verified file, downloading it if necessary."""
    file_name = Path(dataset.location).name
    if directory := os.environ.get("BAYES_RT_DATA"):
        path = Path(directory).expanduser() / file_name
        if not path.is_file():
            raise InputError(
                f"The directory BAYES_RT_DATA={directory} has no file {file_name}. Add the file, "
                "or unset BAYES_RT_DATA to download it."
            )
        if pooch.file_hash(str(path)) != dataset.sha256:
            raise InputError(
                f"{path} differs from the published file (SHA-256 mismatch). Download it again."
            )
        return path
    url = f"{HOST}/{dataset.location}"
    try:
        return Path(pooch.retrieve(url, dataset.sha256, file_name, pooch.os_cache("bayes-rt")))
    except (OSError, ValueError) as error:
        raise InputError(
            f"Could not download {url} ({error}). Set BAYES_RT_DATA to a directory that contains "
            "a copy."
        ) from error


def load(name: str) -> pd.DataFrame:
    """Load a public data set.

    The file is downloaded once and cached. To work offline, set the environment variable
    `BAYES_RT_DATA` to a directory that contains it.

    Parameters
    ----------
    name : str
        One of "ld5", "speed_acc", "stroop_simon", "yeon_2019", "morey_2003", "rahnev_2013",
        "adler_2018", "kantner_2012", "hellmann_2023" and "forstmann_2008", or the name of the
        published file.

    Returns
    -------
    pandas.DataFrame
        One row per trial, with `rt` in seconds. `attrs["credit"]` holds the citation and the
        licence.

    Raises
    ------
    InputError
        If `name` is unknown, the file is unavailable, or its SHA-256 digest is wrong.

    Examples
    --------
    >>> from bayes_rt import datasets
    >>> list(datasets.DATASETS)[:2]
    ['ld5', 'speed_acc']
    >>> datasets.load("ld5").attrs["credit"]  # Downloads the file.  # doctest: +SKIP
    'Rouder et al. 2005; free use'
    """
    dataset_by_file = {Path(dataset.location).name: dataset for dataset in DATASETS.values()}
    dataset = (DATASETS | dataset_by_file).get(name)
    if dataset is None:
        raise build_unknown_name_error("data set", name, DATASETS)
    table = dataset.read_table(fetch_file(dataset))
    table.attrs["credit"] = dataset.credit
    return table
