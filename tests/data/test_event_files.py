import faery
import h5py
import numpy as np
import pytest
from scipy.io import savemat

import spikeorder as so
from spikeorder.data.readers.events import camera_files

FACTS = ("events", "t_first_us", "t_last_us", "width", "height")
SKY = so.make_sky(0.3, 1, (40, 30), noise=2)
EVENTS = SKY.events()


@pytest.mark.parametrize(
    ("name", "facts"),
    {
        "evt2.raw": (521_252, 913716224, 913812095, 640, 480),
        "evt3.raw": (219_596, 11718656, 11727467, 1280, 720),
        "dvs.es": (473_225, 0, 999000, 320, 240),
        "davis.aedat4": (6676, 1589163147368868, 1589163147538809, 346, 260),
        "ncars.dat": (2009, 0, 99952, 78, 42),
        "nmnist.bin": (4325, 654, 311175, 34, 34),
        "atis.mat": (242_040, 0, 2999577, 304, 240),
        "seconds.txt": (17, 0, 5748, 182, 146),
        "seconds.hdf5": (17, 0, 5748, 146, 182),
    }.items(),
)
def test_real_files(shared, cli, name, facts):
    found = cli("info", shared / "events" / name)
    assert tuple(found[key] for key in FACTS) == facts
    assert so.count_events(so.read_events(shared / "events" / name), 10**6).sum() == facts[0]


def ebssa(shift=0):
    t = ((EVENTS["t"] + shift) % 2**32).astype(np.uint32)
    td = {"x": EVENTS["x"] + 1, "y": EVENTS["y"] + 1, "p": np.where(EVENTS["p"], 1, -1), "ts": t}
    obj = {
        "x": SKY.truth["x"] + 1,
        "y": SKY.truth["y"] + 1,
        "ts": (SKY.truth["t"] + shift) % 2**32,
        "id": SKY.truth["id"],
    }
    return {"TD": td, "Obj": obj, "xMax": 40, "yMax": 30}


def write_hdf5(group, content):
    for name, value in content.items():
        if isinstance(value, dict):
            write_hdf5(group.create_group(name), value)
        else:
            group[name] = np.atleast_2d(value)


@pytest.mark.parametrize("shift", [0, 2**32 - 150_000])
@pytest.mark.parametrize("layout", ["v5", "v7.3", "groups"])
def test_ebssa_layouts_and_a_wrapped_clock(tmp_path, layout, shift, monkeypatch):
    monkeypatch.setattr("spikeorder.data.readers.events.arrays.CHUNK", 97)
    monkeypatch.setattr("spikeorder.data.recording.CHUNK", 50)
    path = tmp_path / ("sky.h5" if layout == "groups" else "sky.mat")
    if layout == "v5":
        savemat(path, ebssa(shift) | {"note": "text"}, do_compression=bool(shift))
    else:
        with h5py.File(path, "w", userblock_size=512) as file:
            write_hdf5(
                file, {"a": ebssa(shift), "b": ebssa(shift)} if layout == "groups" else ebssa(shift)
            )
    found = list(so.recordings(path))
    assert len(found) == 1 + (layout == "groups")
    events, truth = found[-1].events(), found[-1].truth
    events["t"] -= shift
    assert np.array_equal(events, EVENTS) and (found[0].width, found[0].height) == (40, 30)
    np.testing.assert_allclose([truth["x"], truth["t"] - shift], [SKY.truth["x"], SKY.truth["t"]])


@pytest.mark.parametrize("labels", [None, [], {"x": [], "y": [], "ts": [], "id": []}])
def test_absent_labels(tmp_path, labels):
    savemat(tmp_path / "a.mat", {"TD": ebssa()["TD"]} | ({} if labels is None else {"Obj": labels}))
    truth = so.read_events(tmp_path / "a.mat").truth
    assert truth is None or not len(truth)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("t,x,y,p", "{t},{x},{y},{p}"),
        ("", "{s:.6f} {x} {y} {p}"),
        ("", "{x},{y},{p},{t}"),
        ("\ufeffMy camera\r\n\r\nX;Y;Polarity;Time (ms)\r", "{x};{y};{sign};{ms}\r"),
        ("t [s]\tx\ty\tp", "{s:.6f}\t{x}\t{y}\t{p}"),
    ],
)
def test_tables(tmp_path, header, row):
    lines = [
        row.format(
            t=t, s=t / 1e6, ms=str(t / 1e3).replace(".", ","), x=x, y=y, p=int(p), sign=2 * p - 1
        )
        for t, x, y, p in EVENTS.tolist()
    ]
    (tmp_path / "events.csv").write_text("\n".join([header, *lines]))
    assert np.array_equal(so.read_events(tmp_path / "events.csv").events(), EVENTS)
    assert so.info(tmp_path / "events.csv")["events"] == len(EVENTS)


def test_times_that_may_be_grouped_by_points(tmp_path):
    (tmp_path / "a.csv").write_text("t;x;y;p\n900;1;2;0\n1.236;3;4;1\n")
    assert so.read_events(tmp_path / "a.csv").t_last == 1236
    (tmp_path / "a.csv").write_text("t;x;y;p\n1;1;2;0\n1.236;3;4;1\n")
    with pytest.raises(so.DataError, match="'1.236' may hold a decimal mark.*no grouping"):
        so.read_events(tmp_path / "a.csv")


def test_arrays_unsorted_and_in_files(tmp_path):
    tonic = np.zeros(len(EVENTS), [("x", int), ("y", int), ("t", int), ("p", int)])
    for name in "txyp":
        tonic[name] = EVENTS[name]
    np.save(tmp_path / "a.npy", tonic)
    np.savez(tmp_path / "a.npz", **{name: tonic[name] for name in "txyp"})
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["CD/events"] = tonic
    for source in (tonic[::-1], *tmp_path.iterdir()):
        events = so.read_events(source).events()
        assert (np.diff(events["t"]) >= 0).all() and np.array_equal(
            np.sort(events), np.sort(EVENTS)
        )


@pytest.mark.parametrize("suffix", [".raw", ".es", ".aedat4", ".dat"])
def test_files_that_faery_wrote(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    faery.events_stream_from_array(EVENTS.astype(faery.EVENTS_DTYPE), (40, 30)).to_file(
        path, zero_t0=False
    )
    found = so.read_events(path)
    assert np.array_equal(np.sort(found.events()), np.sort(EVENTS)) and (
        found.width,
        found.height,
    ) == (40, 30)


@pytest.mark.parametrize(
    "name",
    [
        "atis.mat",
        "davis.aedat4",
        "ncars.dat",
        "nmnist.bin",
        "seconds.hdf5",
        "evt2.raw",
        "evt3.raw",
        "dvs.es",
    ],
)
def test_a_cut_file_gives_its_first_events_or_a_message(shared, tmp_path, name):
    whole = (shared / "events" / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: len(whole) // 2 | 1])
    try:
        events = so.read_events(tmp_path / name).events()
    except so.FileError as error:
        assert "cut short" in str(error)
    else:
        assert np.array_equal(
            events, so.read_events(shared / "events" / name).events()[: len(events)]
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": [1, 40]}, "x = 40, which is not on the sensor"),
        ({"y": [-1, 2]}, "y = -1"),
        ({"p": [0, 7]}, "not a polarity"),
        ({"t": [0, np.nan]}, "t = nan"),
        ({"x": [1]}, "differ in length"),
    ],
)
def test_bad_events(change, message):
    with pytest.raises(so.DataError, match=message):
        so.read_events({"t": [0, 5], "x": [1, 2], "y": [1, 2], "p": [0, 1]} | change, (40, 30))


@pytest.mark.parametrize("chunk", [2, 100])
def test_an_nmnist_overflow_mark_delays_all_later_events(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(camera_files, "CHUNK", chunk)
    rows = [[1, 2, 128, 0, 5], [0, 240, 0, 0, 0], [3, 4, 0, 1, 0], [5, 6, 129, 2, 3]]
    (tmp_path / "a.bin").write_bytes(np.uint8(rows).tobytes())
    assert so.read_events(tmp_path / "a.bin").events().tolist() == [
        (5, 1, 2, True),
        (256 + 8192, 3, 4, False),
        (65536 + 512 + 3 + 8192, 5, 6, True),
    ]
