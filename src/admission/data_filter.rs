//! Drops an object's `data` while its review is still arriving, so that it is neither held nor parsed.

/// The envelope, its request, and the object.
const OBJECT_DEPTH: usize = 3;
const DROPPED: [&[u8]; 3] = [b"\"data\"", b"\"stringData\"", b"\"binaryData\""];

/// Tracks only strings and nesting. The JSON parser validates whatever is kept.
#[derive(Default)]
pub struct DataFilter {
    kept: Vec<u8>,
    values: usize,
    depth: usize,
    is_in_string: bool,
    /// The last chunk ended in a backslash.
    is_escaped: bool,
    is_dropping: bool,
}

impl DataFilter {
    pub fn feed(&mut self, chunk: &[u8]) {
        // `start` is where the bytes that have been neither kept nor dropped begin.
        let (mut start, mut at) = (0, usize::from(self.is_escaped));
        while let Some(rest) = chunk.get(at..).filter(|rest| !rest.is_empty()) {
            if self.is_in_string {
                let Some(found) = memchr::memchr2(b'"', b'\\', rest) else { break };
                self.is_in_string = rest[found] == b'\\';
                at += found + 1 + usize::from(self.is_in_string);
                continue;
            }
            self.values += usize::from(!self.is_dropping && matches!(rest[0], b'{' | b'[' | b','));
            match rest[0] {
                b'"' => self.is_in_string = true,
                b'{' if self.depth == OBJECT_DEPTH => {
                    self.kept.extend_from_slice(&chunk[start..at]);
                    (start, self.depth, self.is_dropping) = (at, self.depth + 1, self.follows_dropped_key());
                }
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => {
                    self.depth = self.depth.saturating_sub(1);
                    if self.is_dropping && self.depth == OBJECT_DEPTH {
                        self.kept.push(b'{');
                        (start, self.is_dropping) = (at, false);
                    }
                }
                _ => {}
            }
            at += 1;
        }
        self.is_escaped = at > chunk.len();
        if !self.is_dropping {
            self.kept.extend_from_slice(&chunk[start..]);
        }
    }

    fn follows_dropped_key(&self) -> bool {
        let key = self.kept.trim_ascii_end().strip_suffix(b":").map(<[u8]>::trim_ascii_end);
        key.is_some_and(|key| DROPPED.iter().any(|dropped| key.ends_with(dropped)))
    }

    pub fn kept(&self) -> &[u8] {
        &self.kept
    }

    /// An upper bound on the number of JSON values kept.
    pub fn values(&self) -> usize {
        self.values
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::util::fuzz::config;

    proptest! {
        #![proptest_config(config())]

        #[test]
        fn only_the_data_is_dropped_wherever_the_chunks_end(text in r#"([{}\[\]\\":]|"data":\{){0,8}"#, size in 1..40_usize, is_pretty: bool) {
            let review = |data: Value| {
                let metadata = json!({"annotations": {"data": text, text.clone(): text}});
                json!({"request": {"object": {"data": data, "metadata": metadata, "spec": {"data": {"a": text}}}, "uid": text}})
            };
            let sent = review(json!({text.clone(): text, "nested": [{"data": {}}]}));
            let mut filter = DataFilter::default();
            for chunk in if is_pretty { format!("{sent:#}") } else { sent.to_string() }.as_bytes().chunks(size) {
                filter.feed(chunk);
                filter.feed(&[]);
            }
            prop_assert_eq!(serde_json::from_slice::<Value>(filter.kept()).unwrap(), review(json!({})));
            prop_assert_eq!(filter.values(), 11 + usize::from(text != "data"));
        }
    }
}
