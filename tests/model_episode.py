"""The mask, reward, stall count and observation of the manual, on top of the slow model."""

from model import RANKS, SUITS, Model


def the_look(rules):
    return ["draw"] * {3: 13, 2: 18, 1: 35}[rules.draw]


class ModelEpisode:
    def __init__(self, deal, rules, view, stock, repeats, moves=()):
        self.view, self.reach, self.masks_repeats = view, stock == "reach", repeats == "mask"
        self.game = Model(deal, rules)
        own = len(moves) > 0 and moves[0] != "draw"  # after which a look changes nothing
        for move in [*moves[:own], *the_look(rules) * self.reach, *moves[own:]]:
            self.game = self.game.after(move)
        self.stall, self.high, self.met = 0, len(self.game.home), {self.game.position()}
        self._look_ahead()

    def _look_ahead(self):
        game = self.game
        starts = game.moves_in_reach() if self.reach else dict.fromkeys(game.legal_moves(), game)
        self.successors = {move: start.after(move) for move, start in starts.items()}

    def offered(self):
        fresh = {
            move
            for move, after in self.successors.items()
            if move == "draw" or not self.masks_repeats or after.position() not in self.met
        }
        return fresh or set(self.successors) or {"draw"}

    def step(self, move):
        """Returns the `progress` reward."""
        before, self.game = self.game, self.successors[move]
        dug = len(before.reserve) - len(self.game.reserve)
        home = len(self.game.home)
        self.stall += 1
        if dug or len(before.stock + before.waste) > len(self.game.stock + self.game.waste):
            self.stall, self.high, self.met = 0, home, set()
        elif home > self.high:
            self.stall, self.high = 0, home
        self.met.add(self.game.position())
        self._look_ahead()
        return self.game.won + 0.5 * dug / 13 + 0.25 * (home - len(before.home)) / 51

    def cards(self):
        """In the order of the observation's rows."""
        first = RANKS.index(self.game.base)
        return [rank + suit for rank in RANKS[first:] + RANKS[:first] for suit in SUITS]

    def unknown(self):
        game = self.game
        if self.view == "table":
            face_down = [] if game.rules.open_reserve else game.reserve[:-1]
            return set(face_down + game.stock + game.waste[: -game.rules.draw])
        unseen = set(self.cards()) - game.seen
        by_elimination = len(unseen) == 1 or not unseen & set(game.stock)
        return set() if self.view == "oracle" or by_elimination else unseen

    def rows(self, offered):
        """The features that are not 0, by name, for each card."""
        game, cards, unknown = self.game, self.cards(), self.unknown()
        playable = {move[:2] for move in offered}
        rows = {card: {"UNKNOWN": card in unknown, "PLAYABLE": card in playable} for card in cards}
        for pile in [game.reserve, game.waste, *game.columns, *game.homes.values()]:
            if pile:
                rows[pile[-1]]["TOP"] = 1
        for index, card in enumerate(cards):
            gap = index // 4 - len(game.homes[card[1]])
            rows[card] |= {"HOME": gap < 0, "FITS_HOME": gap == 0, "HOME_GAP": max(gap, 0)}
        in_order = self.view == "oracle" or game.rules.open_reserve
        for depth, card in enumerate(game.reserve[::-1]):
            rows[card] |= {"RESERVE": card not in unknown, "DEPTH": depth * in_order}
        self._add_columns(rows, playable)
        self._add_talon(rows, unknown)
        return [{name: int(value) for name, value in row.items() if value} for row in rows.values()]

    def _add_columns(self, rows, playable):
        for column in self.game.columns:
            for index, card in enumerate(column):
                suits = {card[1], column[index - 1][1]}
                rows[card] |= {
                    "COLUMN": 1,
                    "BOTTOM": index == 0,
                    "CROSSED": index > 0 and suits in ({"C", "H"}, {"D", "S"}),
                    "COVER_PLAYABLE": card != column[-1] and column[index + 1] in playable,
                    "DEPTH": len(column) - 1 - index,
                }
        gaps, hosts = {}, [column[-1] for column in self.game.columns if column]
        for gap in range(13):
            hosts = {card for host in hosts for card in self.game.guests(host)}
            gaps = dict.fromkeys(hosts, gap) | gaps
        for card, row in rows.items():
            row |= {"COLUMN_GAP": gaps.get(card, 13), "FITS_COLUMN": gaps.get(card) == 0}

    def _add_talon(self, rows, unknown):
        game = self.game
        in_reach = {later.waste[-1] for later in game.after_draws() if later.waste}
        for place, card in enumerate(game.waste + game.stock, 1):
            if card not in unknown:
                rows[card] |= {
                    "WASTE" if card in game.waste else "STOCK": 1,
                    "IN_REACH": card in in_reach,
                    f"THIRD_{place % game.rules.draw}": 1,
                    "PLACE": place,
                }

    def globals(self):
        game, rules = self.game, self.game.rules
        later = [rules.groups == "top-or-whole", rules.draw, rules.passes]
        later += [rules.open_reserve, rules.reserve_first]
        return [
            *map(len, (game.reserve, game.stock, game.waste, game.home)),
            game.columns.count([]),
            min(self.stall, 255),
            self.high,
            *(rules.groups == "any", rules.auto_fill, rules.spaces == "any"),
            *(rules.worry_back, rules.auto_home, rules.build_on_base),
            *([] if later == [False, 3, 0, False, True] else [game.passes_left, *later]),
        ]

    def can_progress(self):
        """By an exhaustive search of single draws and moves."""

        def outside(game):
            return len(game.reserve + game.stock + game.waste)

        waiting, met = [self.game], {self.game.position()}
        while waiting:
            game = waiting.pop()
            if outside(game) < outside(self.game) or len(game.home) > self.high:
                return True
            for after in map(game.after, game.legal_moves()):
                if after.position() not in met:
                    met.add(after.position())
                    waiting.append(after)
        return False
