"""What a search matches, in Python and in the index alike, and the excerpt that shows it."""

import unicodedata

import pytest

from tower.core.errors import TowerError
from tower.core.search import Query, searchable
from tower.history.text_index import Bookmark, open_text_index

CASES = [
    ("login", "Fix the LOGIN page", True),
    ("LOG", "Fix the login page", True),
    ("gin", "Fix the login page", False),
    ("page fix", "Fix the login page", True),
    ("page cart", "Fix the login page", False),
    ("결제", "결제를 고쳐 줘", True),
    ("결제", unicodedata.normalize("NFD", "Edit /shop/결제.py"), True),
    (unicodedata.normalize("NFD", "결제"), "결제 오류", True),
    ("결제", "해결 제안", False),
    ("api", "API를 고쳐", True),
    ("登录", "请修复登录页面", True),
    ("录登", "请修复登录页面", False),
    ("login", "请修复login页面", True),
    ("ログイン", "このログイン画面", True),
    ("лог", "ЛОГИН", True),
    ("भुगतान", "भुगतान ठीक करो", True),
    ("resume", "Résumé", True),
    ("STRASSE", "Straße", True),
    ("auth/login.py", "Edit /shop/src/auth/login.py", True),
    ("auth/log", "Edit /shop/src/auth/login.py", True),
    ("login/auth", "Edit /shop/src/auth/login.py", False),
    ("test_cart", "pytest tests/test_cart.py", True),
    ("test_cart", "test the cart", False),
    ("c++", "Port it to C++ now", True),
    ("c++", "Port the cart", False),
    ("--force", "git push --force", True),
    ("-cart", "the cart", True),
    ("cart OR login", "the cart", False),
    ("cart OR login", "cart or login", True),
    ("cart NOT login", "the cart", False),
    ("NEAR(cart", "near(cart, 2)", True),
    ("words:cart", "the cart", False),
    ("ca*", "the cart", False),
    ('"cart', "the cart", True),
    ("^cart", "the cart", True),
    ("cart'); DROP TABLE logs; --", "the cart", False),
    ("cart\x00 \udcff", "the cart", True),
    ("cart * ()", "the cart", True),
]


@pytest.mark.parametrize(("typed", "text", "is_found"), CASES, ids=[ascii(case[:2]) for case in CASES])
def test_the_index_and_the_check_of_a_hit_agree_on_what_matches(typed, text, is_found):
    query = Query(typed)
    with open_text_index(None, "") as index:
        index.add(b"log", [(7, searchable(text))], Bookmark())
        assert bool(index.find(query.fts_expression())) == is_found
    assert query.matches(text) == is_found


def test_punctuation_alone_is_no_word_and_an_oversize_query_is_refused():
    assert Query('* " ()').words == []
    assert not Query("*").matches("anything")
    with pytest.raises(TowerError, match="at most 1000 characters"):
        Query("word " * 1000)


@pytest.mark.parametrize("filler", ["word ", "ß ", "결제 ", "…\n\t", "x"])
def test_an_excerpt_is_one_short_line_with_the_word_near_its_start(filler):
    excerpt = Query("needle").excerpt(f"{filler * 2000} \x1b[31mNeedle {filler * 2000}")
    assert 0 < excerpt.index("Needle") < 70
    assert len(excerpt) <= 202
    assert excerpt.isprintable()


def test_the_words_are_marked_in_their_places():
    text = "Straße: 결제 Login, relogin 请登录吧"
    assert [text[start:end] for start, end in Query("login 결 登录").spans(text)] == ["결", "Login", "登录"]
