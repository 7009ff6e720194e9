from hypothesis import strategies as st

# Letters that change case or decompose, marks that NFD reorders, controls, odd spaces, and both ends of a CJK range.
TRICKY = [
    *"abAB éÉİıßẞΣςǅяоЙ.,[]#'≠¿—。字豈한ｶ😀",
    *"\t\x00\x0b\x1c\x7f\x85\xa0\xad\u200b\u200d\u2028\u3000\ufeff\ufffd\ue000\u0378",
    *"\u0301\u0323\u0345\u0334\u093e\u0958\u0f73\u1b44\u302e\U0001d165\U0001d16d\U0001d160\U0002b820\U0002b920",
    "[MASK]",
    "[SEP]",
    "##",
    "abab",
]
unicode_lines = st.lists(
    st.one_of(
        st.lists(st.sampled_from(TRICKY), max_size=40).map("".join),
        st.text(st.characters(codec="utf-8", exclude_characters="\n"), max_size=40),
    ),
    max_size=6,
)
