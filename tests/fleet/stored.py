"""A release log as the oracle reads it: from the stored documents, with none of the product's code."""

import collections


class Stored:
    def __init__(self, documents):
        self._by_kind = collections.defaultdict(list)
        for name in sorted(documents):
            self._by_kind[documents[name]["kind"]].append({**documents[name], "id": name[-12:]})

    def of(self, kind):
        """The oldest first."""
        return self._by_kind[kind]

    def likes(self, host, height=0):
        """The host, and those whose place it took as a newcomer after that height."""
        joins = [entry for entry in self.of("joined") if entry["stamp"]["height"] > height]
        peers = {name: peer for entry in joins for name, peer in entry["peers"].items()}
        found = [host]
        while found[-1] in peers and peers[found[-1]] not in found:
            found.append(peers[found[-1]])
        return found

    def release_in(self, rollout, host):
        """Its models. None if that rollout has nothing for the host."""
        for name in self.likes(host, rollout["stamp"]["height"]):
            for share in rollout["shares"]:
                if name in share["hosts"]:
                    return share["release"].get("models", {})
        return None

    def pins(self, host=None):
        """Each model of each release, with its name: of one host and its likes, or of all."""
        shares = [(share["hosts"], share["release"]) for rollout in self.of("began") for share in rollout["shares"]]
        for entry in self.of("took-over"):
            shares += [(past["hosts"], each["release"]) for past in entry["pasts"] for each in past["releases"]]
        for hosts, release in shares:
            if release and (host is None or not set(self.likes(host)).isdisjoint(hosts)):
                yield from release.get("models", {}).items()

    def is_lifted(self, entry, host, part=None):
        return any(
            lift["entry"] == entry["id"]
            and part in lift.get("parts", [part])
            and not set(self.likes(host)).isdisjoint(lift.get("hosts", [host]))
            for lift in self.of("lifted")
        )

    def rejected(self, host, models):
        """Of models as a release pins them, the names of those that are rejected for that host."""
        return [
            name
            for entry in self.of("rejected")
            for name, pin in models.items()
            for part in {f"{name} {pin['build']}", f"{name} {pin['identity']}"}
            if part in entry["parts"] and not self.is_lifted(entry, host, part)
        ]

    def is_rejected(self, rollout, host):
        is_named = any(entry["rollout"] == rollout["id"] for entry in self.of("rejected"))
        return is_named or bool(self.rejected(host, self.release_in(rollout, host)))

    def standing(self, host):
        """The rollouts that have a release for it and are not rejected, the newest first."""
        listing = (rollout for rollout in reversed(self.of("began")) if self.release_in(rollout, host) is not None)
        return [rollout for rollout in listing if not self.is_rejected(rollout, host)]

    def is_stable(self, rollout, host):
        return any(each["rollout"] == rollout["id"] and host not in each.get("but", ()) for each in self.of("stable"))
