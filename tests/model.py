"""The rules, slowly and obviously, on lists of named cards. It shares no code with the engine."""

from copy import copy

RANKS = "A23456789TJQK"
SUITS = "CDHS"
PACK = [rank + suit for rank in RANKS for suit in SUITS]


def is_red(card):
    return card[1] in "DH"


def rank_above(rank):
    return RANKS[(RANKS.index(rank) + 1) % 13]


# The two cards that each card can have on it in a column.
GUESTS = {
    host: [card for card in PACK if is_red(card) != is_red(host) and rank_above(card[0]) == host[0]]
    for host in PACK
}


class Model:
    """Every pile is listed from bottom to top, but for the stock, whose first card comes next."""

    def __init__(self, deal, rules):
        cards = deal.split()
        self.rules = rules
        self.reserve, self.base = cards[:13], cards[13][0]
        self.homes = {suit: [cards[13]] if cards[13][1] == suit else [] for suit in SUITS}
        self.columns = [[card] for card in cards[14:18]]
        self.stock, self.waste = cards[18:], []
        self.seen = set(cards[:18] if rules.open_reserve else cards[12:18])
        self.pass_number = 1

    @property
    def home(self):
        return [card for pile in self.homes.values() for card in pile]

    @property
    def won(self):
        return len(self.home) == 52

    def position(self):
        piles = [self.reserve, self.stock, self.waste, sorted(self.home), *sorted(self.columns)]
        return *map(tuple, piles), self.passes_left

    @property
    def passes_left(self):
        return self.rules.passes and self.rules.passes - self.pass_number + 1

    def can_draw(self):
        return bool(self.stock or (self.waste and self.pass_number != self.rules.passes))

    def fits_home(self, card):
        pile = self.homes[card[1]]
        return len(pile) < 13 and card[0] == (rank_above(pile[-1][0]) if pile else self.base)

    def guests(self, host):
        return GUESTS[host] if self.rules.build_on_base or host[0] != self.base else []

    def legal_moves(self):
        if self.won:
            return set()
        moves = {"draw"} if self.can_draw() else set()
        for pile in [self.reserve, self.waste, *self.columns]:
            if pile and self.fits_home(pile[-1]):
                moves.add(f"{pile[-1]}-home")
        movable = list(self._cards_that_may_go_to_a_column())
        for column in self.columns:
            guests = self.guests(column[-1]) if column else []
            for card, pile in movable:
                if card in guests and column is not pile:
                    moves.add(f"{card}-{column[-1]}")
                if not column and self._may_fill_a_space(card, pile):
                    moves.add(f"{card}-space")
        return moves

    def _cards_that_may_go_to_a_column(self):
        homes = self.homes.values() if self.rules.worry_back else []
        for pile in [self.reserve, self.waste, *homes]:
            yield from ((card, pile) for card in pile[-1:])
        for column in self.columns:
            leaders = {"any": column, "whole": column[:1], "top-or-whole": column[:1] + column[-1:]}
            yield from ((card, column) for card in leaders[self.rules.groups])

    def _may_fill_a_space(self, card, pile):
        if self.reserve and self.rules.reserve_first:
            return pile is self.reserve
        if any(column[:1] == [card] for column in self.columns):
            return False
        return bool(self.reserve) or pile is self.waste or self.rules.spaces == "any"

    def after(self, move):
        """The game after a legal move."""
        game = copy(self)
        game.reserve, game.stock, game.waste = self.reserve[:], self.stock[:], self.waste[:]
        game.homes = {suit: pile[:] for suit, pile in self.homes.items()}
        game.columns = [column[:] for column in self.columns]
        game.seen = set(self.seen)
        if move == "draw":
            game._draw()
        else:
            game._move(*move.split("-"))
        while automatic := game._automatic_move():
            game._move(*automatic)
        return game

    def _draw(self):
        if self.stock:
            turned = self.stock[: self.rules.draw]
            self.waste, self.stock = self.waste + turned, self.stock[len(turned) :]
            self.seen.update(self.waste)
        else:
            self.stock, self.waste = self.waste, []
            self.pass_number += 1

    def _move(self, card, target):
        piles = [self.reserve, self.waste, *self.columns, *self.homes.values()]
        source = next(pile for pile in piles if card in pile)
        if target == "home":
            destination = self.homes[card[1]]
        else:
            wanted_top = [] if target == "space" else [target]
            destination = next(column for column in self.columns if column[-1:] == wanted_top)
        destination += source[source.index(card) :]
        del source[source.index(card) :]
        self.seen.update(self.reserve[-1:])

    def _automatic_move(self):
        if self.rules.auto_fill and self.reserve and [] in self.columns:
            return self.reserve[-1], "space"
        for column in self.columns if self.rules.auto_home else []:
            top = column[-1] if column else None
            if top and self.fits_home(top) and set(self.guests(top)) <= set(self.home):
                return top, "home"
        return None

    def after_draws(self):
        """Yield this game and those that draws alone lead to, with no automatic moves."""
        game, met = self, set()
        while (size := len(game.waste)) not in met:
            met.add(size)
            yield game
            if not game.can_draw():
                return
            game = copy(game)
            game.seen = set(game.seen)
            game._draw()

    def moves_in_reach(self):
        """Map each card move that draws lead to onto the first game in which it can be made."""
        found = dict.fromkeys(self.legal_moves() - {"draw"}, self)
        for game in self.after_draws():
            for move in game.legal_moves():
                if game.waste and move.startswith(game.waste[-1]):
                    found.setdefault(move, game)
        return found
