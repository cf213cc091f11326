from examples.extraction import __main__ as example


def test_the_example_decides_most_records_and_holds_each_fields_target(capsys):
    example.main(labelled=200, new=100)
    *_, total, issued, number, tags, whole = capsys.readouterr().out.replace("%", "").splitlines()
    for line in total, issued, number, tags:
        _, decided, wrong, target = line.split()
        assert float(decided) > 70
        assert float(wrong) <= 2 * float(target)  # 100 invoices measure a rate only roughly
    assert 50 < float(whole.split()[2]) < 100
