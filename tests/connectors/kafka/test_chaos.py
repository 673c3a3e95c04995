from benchmarks import chaos


def test_one_fault_of_each_kind_breaks_no_guarantee(real_broker, tmp_path):
    made, figures, broken = chaos.run(real_broker, tmp_path, len(chaos.FAULTS), rate=200, seed=0)
    assert made.keys() == chaos.FAULTS.keys()
    assert figures["Labels learned"] > 0
    assert not broken
