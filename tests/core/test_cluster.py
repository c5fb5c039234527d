"""Groups and replicates run on a dask cluster, with identical results."""

import joblib
import pytest
from analysis_cases import CANDIDATES, assert_same_analysis, make_small_study, make_tissue_study

import rnacov as rc
from rnacov._analyses.selection.search import BackwardSearch

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    # Without a dashboard, the scheduler's status pages would still listen on every interface.
    loopback = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(processes=True, scheduler_kwargs=loopback, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def count_executed_tasks(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize(("study", "groupby"), [(make_small_study, None), (make_tissue_study, "tissue")])
def test_a_cluster_runs_the_tasks_and_gives_the_same_result(client, monkeypatch, study, groupby):
    local_passes, run_pass = [], BackwardSearch.run_replicate

    # A bound method is pickled by its name, so this must keep the name of the one that it replaces.
    def run_replicate(search, pseudo_variables):
        local_passes.append(None)
        return run_pass(search, pseudo_variables)

    monkeypatch.setattr(BackwardSearch, "run_replicate", run_replicate)
    local, remote = study(), study()
    options = {"candidates": CANDIDATES, "n_replicates": 12, "groupby": groupby}
    rc.tl.analyze(local, "condition", n_jobs=1, **options)
    assert len(local_passes) >= 12

    local_passes.clear()
    before = count_executed_tasks(client)
    with joblib.parallel_config(backend="dask"):
        rc.tl.analyze(remote, "condition", **options)
    assert count_executed_tasks(client) > before
    assert not local_passes
    assert_same_analysis(remote, local)
