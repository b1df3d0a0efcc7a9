from cytorule.wording import percent


def test_percent_never_rounds_to_all_or_nothing():
    shares = (0, 0.00001234, 0.001, 0.843, 0.9996, 1)
    assert [percent(share) for share in shares] == ["0%", "0.0012%", "0.1%", "84%", "99.96%", "100%"]
