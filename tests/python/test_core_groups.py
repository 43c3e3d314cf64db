"""Core groups and their leases. Each test has its own lease directory."""

import contextlib
import os
import re
import subprocess
import sys
import textwrap
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import catamount
from support import graphs, sample_images
from support.command import (
    check_output,
    expect_cli_error,
    run_cli,
    run_cli_json,
    run_process,
    run_python,
)

CPUS = sorted(os.sched_getaffinity(0))

PRELUDE = """
        import os, sys, time, catamount
        model = catamount.load(sys.argv[1])
        x = model.sample_inputs()
        expected = model.run(x)[0]
"""


@pytest.fixture(scope="module")
def machine():
    inventory = run_cli_json("cores")
    if len(CPUS) < 2 or not inventory["pins"]:
        pytest.skip("it needs two cores to pin")
    return inventory


@pytest.fixture(autouse=True)
def leases(tmp_path, monkeypatch):
    directory = tmp_path / "leases"
    monkeypatch.setenv("CATAMOUNT_LEASE_DIR", str(directory))
    for variable in ("CATAMOUNT_CORE_GROUPS", "NEURONCORE_GROUP_SIZES"):
        monkeypatch.delenv(variable, raising=False)
    return directory


@pytest.fixture
def load(machine, artifact):
    """Loads the artifact in this process, which has two groups of one core."""
    models = []

    def load_one(path=artifact, **options):
        models.append(catamount.load(path, **options))
        return models[-1]

    catamount.set_core_groups([1, 1])
    yield load_one
    for model in models:
        model.unload()
    catamount.set_core_groups([])


@contextlib.contextmanager
def start_lease_holder(artifact, sizes):
    """Starts a process that leases groups. Yields it, and the CPUs of its first group."""
    script = textwrap.dedent(PRELUDE) + "print(*model.group_status.cpus, flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", script, artifact],
        env=os.environ | {"CATAMOUNT_CORE_GROUPS": sizes},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process, [int(cpu) for cpu in process.stdout.readline().split()]
        finally:
            process.kill()


def test_models_are_assigned_round_robin_or_by_index(load):
    for name in "abc":
        load(name=name)
    load(group=1)
    own = load(cores=2)
    first, second = catamount.core_groups()
    assert (first.models, second.models) == (("a", "c"), ("b", "classifier"))
    assert len({*first.cpus, *second.cpus} & set(CPUS)) == 2
    assert (own.cores, own.group_status.cpus) == (2, ())
    with pytest.raises(catamount.InputError, match=r"no group 2: .* 0 to 1"):
        load(group=2)
    with pytest.raises(catamount.InputError, match="unload 'a' first"):
        catamount.set_core_groups("2")


def test_calling_threads_keep_their_affinity(load, artifact, image_path):
    models, alone = [load(), load()], catamount.load(artifact, cores=1)
    inputs = [graphs.make_noise(*graphs.SHAPE, seed=i) for i in range(100)]

    def run(i):
        return models[i % 2].run(inputs[i])[0], sorted(os.sched_getaffinity(0))

    with ThreadPoolExecutor(4) as pool:
        for x, (output, mask) in zip(inputs, pool.map(run, range(100)), strict=True):
            np.testing.assert_array_equal(output, alone.run(x)[0])
            assert mask == CPUS
    assert models[0].classify(image_path) == alone.classify(image_path)
    assert [group.turns for group in catamount.core_groups()] == [51, 50]


def test_a_compiled_model_and_its_replica_take_groups(load, classifier):
    model = catamount.compile(classifier, group=1, name="first")
    replica = model.replicate(0, "second")
    assert [group.models for group in catamount.core_groups()] == [("second",), ("first",)]
    x = model.sample_inputs()
    expected = model.run(x)[0]
    model.unload()
    np.testing.assert_array_equal(replica.run(x)[0], expected)


def test_submit_copies_inputs_and_returns_future(artifact):
    model = catamount.load(artifact)
    x = np.empty(graphs.SHAPE, np.float32)
    futures = []
    for i in range(50):
        x[...] = i
        futures.append(model.submit(x))
    wrong = model.submit(x[0])
    assert isinstance(wrong, Future)
    for i, future in enumerate(futures):
        np.testing.assert_array_equal(future.result()["y"], model.run(np.full_like(x, i))[0])
    assert isinstance(wrong.exception(), catamount.InputError)


def test_a_model_stops_starts_and_unloads_beside_another(load):
    model, other = load(group=0, name="cat"), load(group=0)
    x = model.sample_inputs()
    futures = [each.submit(x) for _ in range(20) for each in (model, other)]
    model.stop()
    for method in (model.run, model.submit):
        with pytest.raises(catamount.InputError, match="'cat' is stopped"):
            method(x)
    model.start()
    futures.append(model.submit(x))
    model.unload()
    with pytest.raises(catamount.InputError, match="'cat' is unloaded"):
        model.start()
    assert other.group_status.models == ("classifier",)
    for future in futures:
        np.testing.assert_array_equal(future.result()[0], other.run(x)[0])


def test_unloading_unmaps_the_file(tmp_path):
    artifact = tmp_path / "large.catm"  # A small file is copied, not mapped.
    catamount.compile(graphs.write_classifier(tmp_path / "m.onnx", classes=500, width=500)).save(
        artifact
    )
    model = catamount.load(artifact)
    model.submit(model.sample_inputs()).result()
    assert str(artifact) in Path("/proc/self/maps").read_text()
    model.unload()
    assert str(artifact) not in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize("plans", [True, False])
def test_copies_of_an_artifact_share_their_weights(tmp_path, plans):
    source = graphs.write_classifier(tmp_path / "large.onnx", classes=4000, width=1000)
    catamount.compile(source, plans=plans).save(tmp_path / "large.catm")
    script = """
        def anonymous_kb():
            return int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0])
        before = anonymous_kb()
        copy = catamount.load(sys.argv[1])
        assert (copy.run(x)[0] == expected).all()
        print(anonymous_kb() - before)
    """
    weights_kb = 4000 * 1000 * 4 / 1024
    assert int(run_python(PRELUDE + script, tmp_path / "large.catm")) < weights_kb / 2


@pytest.mark.parametrize("batch", ["batch", "1", "2"])
def test_a_batch_decoded_across_threads_keeps_its_order_and_its_first_error(tmp_path, batch):
    source = graphs.write_classifier(tmp_path / "m.onnx", shape=f"{batch}, 3, 16, 16")
    model = catamount.compile(source, preprocess=graphs.PREPROCESS, cores=3)
    files = [sample_images.write_image(tmp_path / f"{i}.png", seed=i) for i in range(19)]
    for file, row in zip(files, model.classify(files, top=7), strict=True):
        expected = [each.probability for each in model.classify(file, top=7)]
        assert [each.probability for each in row] == pytest.approx(expected, rel=1e-5)
    with pytest.raises(catamount.FileError, match=r"first\.png"):
        model.classify([files[0], tmp_path / "first.png", tmp_path / "second.png"])


@pytest.mark.parametrize(
    ("variables", "sizes"),
    [
        ({"CATAMOUNT_CORE_GROUPS": "[1, 1]"}, [1, 1]),
        ({"NEURONCORE_GROUP_SIZES": "2"}, [2]),
        ({"CATAMOUNT_CORE_GROUPS": "1", "NEURONCORE_GROUP_SIZES": "2"}, [1]),
        ({"CATAMOUNT_CORE_GROUPS": "", "NEURONCORE_GROUP_SIZES": "2"}, []),
    ],
)
def test_environment_variables_create_groups(machine, monkeypatch, variables, sizes):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    script = "import catamount; print([len(group.cpus) for group in catamount.core_groups()])"
    assert run_python(script) == f"{sizes}\n"


def test_invalid_sizes_error_names_option_or_variable(artifact, monkeypatch):
    assert "'1;2'" in expect_cli_error("inspect", artifact, "--core-groups", "1;2", status=2)
    assert "--cores" in expect_cli_error(
        "inspect", artifact, "--core-groups", 1, "--cores", 1, status=2
    )
    monkeypatch.setenv("NEURONCORE_GROUP_SIZES", "0")
    assert "NEURONCORE_GROUP_SIZES: " in expect_cli_error("inspect", artifact)
    for sizes in (2, [1.5], [0]):
        with pytest.raises(catamount.InputError, match="sizes"):
            catamount.set_core_groups(sizes)


def test_without_groups_nothing_is_leased_or_pinned(artifact, leases):
    script = """
        model.submit(x).result()
        masks = {frozenset(os.sched_getaffinity(int(id))) for id in os.listdir("/proc/self/task")}
        print(len(masks), catamount.core_groups())
    """
    assert run_python(PRELUDE + script, artifact) == "1 ()\n"
    assert not leases.exists()


def test_processes_get_disjoint_cores_and_a_killed_one_frees_its_own(machine, artifact):
    with (
        start_lease_holder(artifact, "1") as (first, one),
        start_lease_holder(artifact, str(len(CPUS) - 1)) as (second, rest),
    ):
        assert sorted(one + rest) == CPUS
        error = expect_cli_error("bench", artifact, "--core-groups", 1)
        assert f"(process {first.pid} of " in error
        assert f"(process {second.pid} of " in error

        inventory = run_cli_json("cores")
        assert inventory["free"] == []
        (group,) = next(each["groups"] for each in inventory["holders"] if each["pid"] == first.pid)
        assert (group["cpus"], group["models"]) == (one, ["classifier"])
        assert re.search(
            rf"\n{one[0]} +\d+% .*process {first.pid}.* classifier\n", run_cli("cores")
        )

        first.kill()
        first.wait()
        assert run_cli_json("bench", artifact, "--core-groups", 1, "--runs", 2)["cores"] == 1


def test_groups_stay_within_the_affinity_mask(machine):
    script = "import catamount; print(*catamount.set_core_groups([1])[0].cpus)"
    taskset = ("taskset", "--cpu-list", CPUS[-1], sys.executable, "-c")
    assert check_output(*taskset, script) == f"{CPUS[-1]}\n"
    assert "1 free of the 1 " in run_process(*taskset, script.replace("[1]", "[2]")).stderr


def test_quota_limits_pool_size_and_disables_pinning(artifact, leases):
    if len(CPUS) < 2 or run_process("unshare", "--mount", "true").returncode != 0:
        pytest.skip("it needs two cores, and a mount namespace to stand in for a container")
    script = """
        print(model.cores, [(each.cores, each.cpus) for each in catamount.core_groups()])
        model.unload()
        print([(each.cores, each.cpus) for each in catamount.set_core_groups([1])])
        catamount.set_core_groups([1, 1])
    """
    container = 'mount -t tmpfs none /sys/fs/cgroup && echo "100000 100000" >/sys/fs/cgroup/cpu.max'
    result = run_process(
        *("unshare", "--mount", "sh", "-c", container + ' && exec "$@"', "sh"),
        *(sys.executable, "-c", textwrap.dedent(PRELUDE + script), artifact),
    )
    assert result.stdout == "1 []\n[(1, ())]\n"
    assert "need 2 cores, but this process's CPU quota and affinity allow 1" in result.stderr
    assert not leases.exists()


def test_a_forked_child_leases_a_core_of_its_own(machine, artifact, leases, monkeypatch):
    monkeypatch.setenv("CATAMOUNT_CORE_GROUPS", "1")
    script = """
        model.submit(x).result()
        parents = model.group_status.cpus
        if os.fork() == 0:
            same = (model.submit(x).result()[0] == expected).all()
            print(same, len({*parents, *model.group_status.cpus}))
            sys.exit()
        os.wait()
        records = os.listdir(os.environ["CATAMOUNT_LEASE_DIR"])
        print(len(records), (model.run(x)[0] == expected).all())
    """
    assert run_python(PRELUDE + script, artifact) == "True 2\n1 True\n"
    assert list(leases.iterdir()) == []


def test_a_forked_child_does_not_share_its_parents_cores(machine, artifact, monkeypatch):
    monkeypatch.setenv("CATAMOUNT_CORE_GROUPS", str(len(CPUS)))
    script = """
        if os.fork() == 0:
            for work in (lambda: model.run(x), lambda: catamount.load(sys.argv[1])):
                try:
                    work()
                except catamount.InputError as error:
                    print(str(error).split(":")[0], f"process {os.getppid()} " in str(error))
            print((catamount.load(sys.argv[1], cores=1).run(x)[0] == expected).all())
            sys.exit()
        os.wait()
    """
    error_line = "a forked process needs cores of its own True\n"
    assert run_python(PRELUDE + script, artifact) == 2 * error_line + "True\n"


def test_python_delivers_its_futures_and_exits_quietly(machine, artifact, leases, monkeypatch):
    monkeypatch.setenv("CATAMOUNT_CORE_GROUPS", "1,1")
    script = """
        import threading
        def keep_running(other):
            while True:
                other.run(x)
        threading.Thread(target=keep_running, args=[model.replicate(1)], daemon=True).start()
        for _ in range(300):
            model.submit(x).add_done_callback(lambda future: os.write(1, b"."))
    """
    result = run_process(sys.executable, "-c", textwrap.dedent(PRELUDE + script), artifact)
    assert (result.returncode, result.stdout, result.stderr) == (0, "." * 300, "")
    assert list(leases.iterdir()) == []


def test_idle_group_uses_no_cpu(machine, artifact, monkeypatch):
    monkeypatch.setenv("CATAMOUNT_CORE_GROUPS", "2")
    script = """
        model.submit(x["x"].repeat(64, 0)).result()
        time.sleep(0.2)
        before = time.process_time()
        time.sleep(0.5)
        print(time.process_time() - before)
    """
    assert float(run_python(PRELUDE + script, artifact)) < 0.005
