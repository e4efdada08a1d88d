//! What a handler's arguments and result say about its operation.

use axum::extract::{Request, State};
use axum::response::Response;
use http::{HeaderMap, Uri};
use schemars::JsonSchema;

use super::Description;
use crate::web::{Admin, AnyKey, Body, OptionalBody, Path, Query, Reader};

/// A handler whose arguments, which axum knows as `T`, and result are all [`Described`].
pub trait Signature<T> {
    fn describe(description: &mut Description);
}

/// An argument or result of a handler. One that adds nothing to the description needs only an empty `impl`.
pub trait Described {
    fn describe(_: &mut Description) {}
}

macro_rules! signatures {
    ($([$($argument:ident)*])*) => {$(
        impl<F, R, M, $($argument: Described),*> Signature<(M, $($argument),*)> for F
        where
            F: FnOnce($($argument),*) -> R,
            R: Future<Output: Described>,
        {
            fn describe(description: &mut Description) {
                $($argument::describe(description);)*
                R::Output::describe(description);
            }
        }
    )*};
}

signatures!([] [A] [A B] [A B C] [A B C D] [A B C D E]);

impl<T> Described for State<T> {}
impl<T> Described for Path<T> {}
impl Described for Request {}
impl Described for HeaderMap {}
impl Described for Uri {}
impl Described for Response {}

impl Described for AnyKey {
    fn describe(description: &mut Description) {
        description.needs_key();
    }
}

impl Described for Admin {
    fn describe(description: &mut Description) {
        description.needs_role("Needs an `admin` key.");
    }
}

impl Described for Reader {
    fn describe(description: &mut Description) {
        description.needs_role("Needs an `admin` or a `viewer` key.");
    }
}

impl<T: JsonSchema> Described for OptionalBody<T> {
    fn describe(description: &mut Description) {
        description.body::<T>();
        description.operation()["requestBody"]["required"] = false.into();
    }
}

impl<T: JsonSchema> Described for Query<T> {
    fn describe(description: &mut Description) {
        description.query::<T>();
    }
}

impl<T: JsonSchema> Described for Body<T> {
    fn describe(description: &mut Description) {
        description.body::<T>();
    }
}

impl<T: JsonSchema> Described for axum::Json<T> {
    fn describe(description: &mut Description) {
        description.answer::<T>();
    }
}

impl<T: Described, E> Described for Result<T, E> {
    fn describe(description: &mut Description) {
        T::describe(description);
    }
}
