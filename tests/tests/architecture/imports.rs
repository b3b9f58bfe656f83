//! Finds which module of a crate uses which, from its `use` declarations and its other paths.
//!
//! It reads tokens and not syntax, so that it sees into the arguments of macros. Tests are left out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::{fmt, fs};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The names on the way from a crate's root.
type Route = Vec<String>;

pub struct Import {
    pub from: Route,
    /// The module that defines what is imported.
    pub to: Route,
    item: Option<String>,
}

impl fmt::Display for Import {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} uses {}", self.from.join("::"), [&self.to, self.item.as_slice()].concat().join("::"))
    }
}

/// A path as it is written in a module.
struct Mention {
    module: Route,
    path: Vec<String>,
}

#[derive(Default)]
pub struct Crate {
    modules: BTreeSet<Route>,
    mentions: Vec<Mention>,
    /// The position among the mentions of each name that a `use` declares, by its module and that name.
    aliases: BTreeMap<Route, usize>,
}

fn joined(route: &[String], name: impl ToString) -> Route {
    [route, &[name.to_string()]].concat()
}

fn is_punct(token: &TokenTree, wanted: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == wanted)
}

fn tokens_of(stream: TokenStream) -> Vec<TokenTree> {
    stream.into_iter().collect()
}

/// The length of the item that `tokens` start with.
fn item_length(tokens: &[TokenTree]) -> usize {
    let is_body =
        |token: &TokenTree| matches!(token, TokenTree::Group(g) if g.delimiter() == Delimiter::Brace);
    tokens.iter().position(|token| is_punct(token, ';') || is_body(token)).map_or(tokens.len(), |end| end + 1)
}

/// The names of the path that `tokens` start with.
fn path_at(mut tokens: &[TokenTree]) -> Vec<String> {
    let mut path = Vec::new();
    while let [TokenTree::Ident(name), rest @ ..] = tokens {
        path.push(name.to_string());
        match rest {
            [first, second, rest @ ..] if is_punct(first, ':') && is_punct(second, ':') => tokens = rest,
            _ => break,
        }
    }
    path
}

impl Crate {
    /// The crate whose `lib.rs` lies in `folder`.
    pub fn read(folder: &Path) -> Self {
        let mut all = Self::default();
        all.file(&folder.join("lib.rs"), folder, &[]);
        all
    }

    fn file(&mut self, file: &Path, root: &Path, module: &[String]) {
        let code = fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        self.scan(&tokens_of(code.parse().unwrap()), root, module);
    }

    fn scan(&mut self, mut tokens: &[TokenTree], root: &Path, module: &[String]) {
        use TokenTree::{Group, Ident};
        while !tokens.is_empty() {
            let taken = match tokens {
                [Group(attribute), ..] if attribute.to_string().replace(' ', "") == "[cfg(test)]" => {
                    item_length(tokens)
                }
                [Ident(keyword), Ident(name), body, ..] if keyword == "mod" => {
                    self.module(body, root, &joined(module, name));
                    3
                }
                [Ident(keyword), rest @ ..] if keyword == "use" && !is_punct(&rest[0], '<') => {
                    let length = rest.iter().take_while(|token| !is_punct(token, ';')).count();
                    self.declare(&rest[..length], module, Vec::new());
                    1 + length
                }
                [Ident(_), ..] => {
                    let path = path_at(tokens);
                    let length = 3 * path.len() - 2;
                    if path.len() > 1 {
                        self.mentions.push(Mention { module: module.to_vec(), path });
                    }
                    length
                }
                [Group(group), ..] => {
                    self.scan(&tokens_of(group.stream()), root, module);
                    1
                }
                _ => 1,
            };
            tokens = &tokens[taken..];
        }
    }

    /// `body` follows the module's name.
    fn module(&mut self, body: &TokenTree, root: &Path, module: &[String]) {
        self.modules.insert(module.to_vec());
        let place = root.join(module.join("/"));
        match body {
            TokenTree::Group(body) => self.scan(&tokens_of(body.stream()), root, module),
            _ if place.join("mod.rs").exists() => self.file(&place.join("mod.rs"), root, module),
            _ => self.file(&place.with_extension("rs"), root, module),
        }
    }

    /// Records the tree of a `use` declaration that follows `path`.
    fn declare(&mut self, tree: &[TokenTree], module: &[String], mut path: Vec<String>) {
        path.extend(path_at(tree));
        match tree.last() {
            Some(TokenTree::Group(list)) => {
                for branch in tokens_of(list.stream()).split(|token| is_punct(token, ',')) {
                    self.declare(branch, module, path.clone());
                }
            }
            Some(last) => {
                self.aliases.insert(joined(module, last), self.mentions.len());
                self.mentions.push(Mention { module: module.to_vec(), path });
            }
            None => {}
        }
    }

    /// Where a path leads, unless it leaves the crate.
    fn resolve(&self, mention: &Mention) -> Option<Import> {
        let mut import = Import { from: mention.module.clone(), to: mention.module.clone(), item: None };
        for (position, name) in mention.path.iter().enumerate() {
            let inner = joined(&import.to, name);
            match name.as_str() {
                "crate" => import.to.clear(),
                "super" => _ = import.to.pop(),
                "self" => {}
                _ if self.modules.contains(&inner) => import.to = inner,
                _ => match self.aliases.get(&inner).map(|&alias| &self.mentions[alias]) {
                    // `use name::name` is not an alias of its own first name.
                    Some(alias) if !std::ptr::eq(alias, mention) => {
                        import = Import { from: import.from, ..self.resolve(alias)? };
                    }
                    _ if position == 0 => return None,
                    _ => import.item = Some(name.clone()),
                },
            }
            if import.item.is_some() {
                break;
            }
        }
        Some(import)
    }

    pub fn imports(&self) -> Vec<Import> {
        self.mentions.iter().filter_map(|mention| self.resolve(mention)).collect()
    }
}
