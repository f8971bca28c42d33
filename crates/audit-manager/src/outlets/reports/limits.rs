//! Keeps the reports from filling etcd.

/// The most bytes that one report may take, if reports of these sizes are to fit into `room`.
///
/// It is a power of two, so that it seldom changes and has the large reports rewritten.
pub fn largest_size(sizes: &[usize], room: usize) -> usize {
    let fits = |most: &usize| sizes.iter().map(|size| size.min(most)).sum::<usize>() <= room;
    if fits(&usize::MAX) {
        return room;
    }
    let powers = (0..usize::BITS).rev().map(|exponent| 1 << exponent);
    powers.into_iter().find(fits).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_largest_reports_are_cut_short() {
        let cases: [(&[usize], usize, usize); 6] = [
            (&[], 100, 100),
            (&[10, 90], 100, 100),
            (&[10, 91], 100, 64),
            (&[10, 1000, 1000], 100, 32),
            (&[10, 1001, 1000], 100, 32),
            (&[10, 10], 1, 0),
        ];
        for (sizes, room, expected) in cases {
            assert_eq!(largest_size(sizes, room), expected, "{sizes:?}");
        }
    }
}
