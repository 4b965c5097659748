from findling.core.interleaving import interleave


def test_groups_take_turns_and_keep_their_own_order():
    assert interleave(["a1", "a2", "a3", "b1", "b2"], lambda item: item[0]) == (
        ["a1", "b1", "a2", "b2", "a3"]
    )


def test_the_rarest_group_of_an_item_decides_and_no_group_is_a_group():
    assert interleave(["a", "a", "", "", "ab"], set) == ["a", "", "ab", "a", ""]
