//! "Did you mean": the names closest to one that does not exist.

/// Edit distance is quadratic, so it only ranks this many candidates, chosen in linear time.
const SHORTLIST: usize = 32;
const COMPARED_CHARS: usize = 400;

/// Up to `count` candidates that resemble `wanted`, the closest first. Case is ignored.
pub fn nearest<'a>(
    wanted: &str,
    candidates: impl IntoIterator<Item = &'a str>,
    count: usize,
) -> Vec<&'a str> {
    let pairs = Pairs::of(wanted);
    let mut shortlist: Vec<_> = candidates
        .into_iter()
        .map(|name| (pairs.distance(name), name))
        .collect();
    let keep = SHORTLIST.max(count);
    if shortlist.len() > keep {
        shortlist.select_nth_unstable(keep);
        shortlist.truncate(keep);
    }
    let wanted = comparable(wanted);
    let mut ranked: Vec<_> = shortlist
        .into_iter()
        .filter_map(|(rough, name)| {
            let other = comparable(name);
            let edits = strsim::osa_distance(&wanted, &other);
            (edits * 2 <= wanted.len().max(other.len())).then_some((edits, rough, name))
        })
        .collect();
    ranked.sort_unstable();
    ranked.dedup();
    ranked
        .into_iter()
        .take(count)
        .map(|(_, _, name)| name)
        .collect()
}

/// Help that lists the nearest names, if there are any.
pub fn suggest(near: &[impl std::borrow::Borrow<str>], otherwise: &str) -> String {
    if near.is_empty() {
        otherwise.to_owned()
    } else {
        format!("the nearest are:\n{}", near.join("\n"))
    }
}

/// Help for a name outside a short list: the nearest, if any is near, and the whole list.
pub fn choices<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let all: Vec<_> = candidates.into_iter().collect();
    let listed = if all.is_empty() {
        "there are none".to_owned()
    } else {
        format!("there are: {}", all.join(", "))
    };
    match nearest(wanted, all, 1).first() {
        Some(name) => format!("did you mean `{name}`?\n{listed}"),
        None => listed,
    }
}

fn comparable(name: &str) -> String {
    name.chars()
        .take(COMPARED_CHARS)
        .flat_map(char::to_lowercase)
        .collect()
}

/// Which pairs of neighbouring bytes a name holds.
struct Pairs {
    held: Vec<bool>,
    length: usize,
}

impl Pairs {
    fn of(name: &str) -> Self {
        let mut held = vec![false; 1 << 16];
        name.as_bytes()
            .windows(2)
            .for_each(|pair| held[Self::index(pair)] = true);
        Self {
            held,
            length: name.len(),
        }
    }

    fn index(pair: &[u8]) -> usize {
        usize::from(pair[0] | 0x20) << 8 | usize::from(pair[1] | 0x20)
    }

    fn distance(&self, other: &str) -> usize {
        let foreign = other
            .as_bytes()
            .windows(2)
            .filter(|pair| !self.held[Self::index(pair)])
            .count();
        foreign + self.length.abs_diff(other.len())
    }
}
