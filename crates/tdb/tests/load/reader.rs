//! Reads a database as the format describes it, and checks its structure on the way.
//! The command's tests use this file too, through a link.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use oxrdf::vocab::xsd;
use oxrdf::{BaseDirection, BlankNode, Dataset, GraphName, Literal, NamedNode, Term, Triple};

const BLOCK: usize = 8192;
const TRIPLE_INDEXES: [&str; 3] = ["SPO", "POS", "OSP"];
const QUAD_INDEXES: [&str; 6] = ["GSPO", "GPOS", "GOSP", "SPOG", "POSG", "OSPG"];

pub struct Database {
    pub statements: Dataset,
    pub prefixes: BTreeMap<String, String>,
    /// The hash trees of the statements' terms and of the prefixes': the term that each MD5 finds.
    pub hash_trees: [BTreeMap<u128, Term>; 2],
    pub stats: String,
}

pub fn read(location: &Path) -> Database {
    let folder = location.join("Data-0001");
    let (terms, prefix_terms) = (Terms::read(&folder, "nodes"), Terms::read(&folder, "prefixes"));
    let mut statements = Dataset::new();
    for indexes in [&TRIPLE_INDEXES[..], &QUAD_INDEXES] {
        let mut contents = indexes.iter().map(|name| tuples(&folder, name));
        let first = contents.next().unwrap();
        assert!(contents.all(|other| other == first), "{indexes:?} differ");
        for ids in first {
            let graph = match ids.get(3).map(|&id| terms.get(id)) {
                Some(Term::NamedNode(iri)) => iri.into(),
                Some(Term::BlankNode(blank)) => blank.into(),
                Some(other) => panic!("{other} names a graph"),
                None => GraphName::DefaultGraph,
            };
            statements
                .insert(&triple([0, 1, 2].map(|place| terms.get(ids[place]))).in_graph(graph));
        }
    }
    let prefix = |ids: &Vec<u64>| match [0, 1, 2].map(|place| prefix_terms.get(ids[place])) {
        [Term::NamedNode(all), Term::Literal(name), Term::NamedNode(iri)] if all == "" => {
            (name.value().to_owned(), iri.into_string())
        }
        other => panic!("{other:?} is no prefix"),
    };
    let prefixes = Tree::records(&folder, "GPU", 3, 3).iter().map(prefix).collect();
    let stats = fs::read_to_string(folder.join("stats.opt")).unwrap();
    Database { statements, prefixes, hash_trees: [terms.by_hash, prefix_terms.by_hash], stats }
}

fn triple([subject, predicate, object]: [Term; 3]) -> Triple {
    Triple::from_terms(subject, predicate, object).unwrap()
}

/// An index's records, as subject, predicate, object and graph.
fn tuples(folder: &Path, name: &str) -> BTreeSet<Vec<u64>> {
    let records = Tree::records(folder, name, name.len(), name.len());
    let places: Vec<_> = "SPOG".chars().filter_map(|letter| name.find(letter)).collect();
    records.iter().map(|ids| places.iter().map(|&place| ids[place]).collect()).collect()
}

fn number(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

fn words(bytes: &[u8]) -> Vec<u64> {
    bytes.chunks(8).map(number).collect()
}

struct Tree {
    leaves: Vec<u8>,
    branches: Vec<u8>,
    record_words: usize,
    key_words: usize,
    records: Vec<Vec<u64>>,
}

impl Tree {
    fn records(folder: &Path, name: &str, record_words: usize, key_words: usize) -> Vec<Vec<u64>> {
        let [leaves, branches, state] = ["dat", "idn", "bpt"]
            .map(|suffix| fs::read(folder.join(format!("{name}.{suffix}"))).unwrap());
        let state = words(&state);
        assert_eq!(
            [state[1], state[2]].map(|blocks| blocks as usize * BLOCK),
            [branches.len(), leaves.len()]
        );
        let mut tree = Tree { leaves, branches, record_words, key_words, records: Vec::new() };
        tree.visit_branch(state[0] as usize, true);
        assert!(tree.records.is_sorted_by(|left, right| left[..key_words] < right[..key_words]));
        tree.records
    }

    /// Returns the height.
    fn visit_branch(&mut self, block: usize, is_root: bool) -> usize {
        let block = self.branches[block * BLOCK..][..BLOCK].to_vec();
        let (least, most, children) =
            if self.record_words == 4 { (112, 225, 7204) } else { (145, 291, 6988) };
        let keys = number(&block[1..4]) as usize;
        assert!(keys <= most && keys >= if is_root { usize::from(block[0] == 6) } else { least });
        let mut heights = BTreeSet::new();
        for index in 0..=keys {
            let child = number(&block[children + 4 * index..][..4]) as usize;
            heights.insert(match block[0] {
                6 => self.visit_branch(child, false),
                7 => self.visit_leaf(child, is_root && keys == 0),
                other => panic!("a branch of kind {other}"),
            });
            if index < keys {
                let key = words(&block[4 + 8 * self.key_words * index..][..8 * self.key_words]);
                assert_eq!(key, self.records.last().unwrap()[..self.key_words]);
            }
        }
        assert_eq!(heights.len(), 1);
        heights.first().unwrap() + 1
    }

    fn visit_leaf(&mut self, block: usize, is_alone: bool) -> usize {
        let block = &self.leaves[block * BLOCK..][..BLOCK];
        let (count, most) = (number(&block[..4]) as usize, (BLOCK - 8) / 8 / self.record_words);
        assert!(count <= most && (is_alone || count >= most / 2));
        self.records.extend(block[8..].chunks(8 * self.record_words).take(count).map(words));
        0
    }
}

struct Terms {
    by_id: BTreeMap<u64, Term>,
    by_hash: BTreeMap<u128, Term>,
}

impl Terms {
    fn read(folder: &Path, name: &str) -> Terms {
        let [bytes, state] = ["obj", "bdf"]
            .map(|suffix| fs::read(folder.join(format!("{name}-data.{suffix}"))).unwrap());
        assert_eq!(words(&state), [bytes.len() as u64, 0]);
        let (mut rest, mut terms) = (&bytes[..], BTreeMap::new());
        while !rest.is_empty() {
            terms.insert((bytes.len() - rest.len()) as u64, take_term(&mut rest));
        }
        let records = Tree::records(folder, name, 3, 2);
        let mut hashed: Vec<_> = records.iter().map(|record| record[2]).collect();
        hashed.sort_unstable();
        assert!(hashed.iter().eq(terms.keys()), "each term has one hash");
        let hash = |record: &[u64]| u128::from(record[0]) << 64 | u128::from(record[1]);
        let by_hash = records.iter().map(|it| (hash(it), terms[&it[2]].clone())).collect();
        Terms { by_id: terms, by_hash }
    }

    fn get(&self, id: u64) -> Term {
        let signed = |bits: u32| (id << (64 - bits)) as i64 >> (64 - bits);
        let (text, datatype) = match id >> 56 {
            0..=0x7f => return self.by_id[&id].clone(),
            0x81 => (signed(56).to_string(), xsd::INTEGER),
            0x82 => {
                let value: f64 = format!("{}e-{}", signed(48), id >> 48 & 0xff).parse().unwrap();
                (value.to_string(), xsd::DECIMAL)
            }
            0x88 => ((id & 1 == 1).to_string(), xsd::BOOLEAN),
            0x91 => (signed(56).to_string(), xsd::BYTE),
            0x87 => (
                format!("{:04}-{:02}-{:02}", id >> 36 & 0x1fff, id >> 32 & 15, id >> 27 & 31),
                xsd::DATE,
            ),
            0xc0.. => {
                let exponent = Some(id >> 52 & 0x1ff)
                    .filter(|&exponent| exponent > 0)
                    .map_or(0, |exponent| exponent + 768);
                let bits = (id >> 61 & 1) << 63 | exponent << 52 | id & ((1 << 52) - 1);
                (f64::from_bits(bits).to_string(), xsd::DOUBLE)
            }
            tag => panic!("these tests do not read the tag {tag:x}"),
        };
        Literal::new_typed_literal(text, datatype).into()
    }
}

fn take_term(bytes: &mut &[u8]) -> Term {
    let term = match bytes.split_off_first().unwrap() {
        0x1c => NamedNode::new_unchecked(take_text(bytes, 0x18).unwrap()).into(),
        0x2c => BlankNode::new_unchecked(take_text(bytes, 0x18).unwrap()).into(),
        0x3c => {
            let lexical = take_text(bytes, 0x18).unwrap();
            let tag = take_text(bytes, 0x18).map(|tag| tag.to_lowercase());
            Term::Literal(match (tag, take_text(bytes, 0x38), take_text(bytes, 0x28)) {
                (Some(tag), Some(direction), _) => {
                    let direction =
                        if direction == "ltr" { BaseDirection::Ltr } else { BaseDirection::Rtl };
                    Literal::new_directional_language_tagged_literal_unchecked(
                        lexical, tag, direction,
                    )
                }
                (Some(tag), ..) => Literal::new_language_tagged_literal_unchecked(lexical, tag),
                (.., Some(iri)) => {
                    Literal::new_typed_literal(lexical, NamedNode::new_unchecked(iri))
                }
                _ => Literal::new_simple_literal(lexical),
            })
        }
        0x9c => {
            let parts = [(); 3].map(|()| {
                assert_eq!(bytes.split_off_first(), Some(&0x1c));
                take_term(bytes)
            });
            triple(parts).into()
        }
        other => panic!("a term of kind {other:x}"),
    };
    assert_eq!(bytes.split_off(..2), Some(&[0, 0][..]));
    term
}

fn take_text(bytes: &mut &[u8], header: u8) -> Option<String> {
    *bytes = bytes.strip_prefix(&[header])?;
    let length = bytes.split_off(..=bytes.iter().position(|&byte| byte < 0x80)?)?;
    let len = length.iter().rfold(0, |len, &byte| len << 7 | usize::from(byte & 0x7f));
    String::from_utf8(bytes.split_off(..len)?.to_vec()).ok()
}
