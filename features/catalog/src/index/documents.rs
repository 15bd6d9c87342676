//! A product as the index holds it.

use crate::product::Product;
use kupon_domain::{Currency, Id, coupon_type::Attribute};
use kupon_search::{fold, label_field, words_field};
use std::sync::LazyLock;
use tantivy::schema::{FAST, Field, STORED, Schema, Value};
use tantivy::{TantivyDocument, TantivyError, Term};

/// Between the categories of a shelf. No id holds it.
pub(super) const SEPARATOR: &str = "\n";
const ON_SALE: &str = "%";

pub(super) static FIELDS: LazyLock<Fields> = LazyLock::new(Fields::new);

pub(super) struct Fields {
    pub schema: Schema,
    /// All that a type or a filter can ask for by name.
    label: Field,
    pub words: Field,
    pub id: Field,
    pub brand: Field,
    /// All of its categories as one value, since far fewer of these exist than products.
    pub shelf: Field,
    pub price: Field,
    pub listed_at: Field,
    whole: Field,
}

fn label(attribute: Attribute, id: &Id) -> String {
    let prefix = match attribute {
        Attribute::Product => "p",
        Attribute::Seller => "s",
        Attribute::Brand => "b",
        Attribute::Category => "c",
        Attribute::Tag => "t",
    };
    [prefix, id].concat()
}

fn currency_label(currency: Currency) -> String {
    ["$", currency.code()].concat()
}

impl Fields {
    fn new() -> Self {
        let mut schema = Schema::builder();
        Self {
            label: schema.add_text_field("label", label_field()),
            words: schema.add_text_field("words", words_field()),
            id: schema.add_bytes_field("id", FAST),
            brand: schema.add_bytes_field("brand", FAST),
            shelf: schema.add_bytes_field("shelf", FAST),
            price: schema.add_u64_field("price", FAST),
            listed_at: schema.add_i64_field("listed_at", FAST),
            whole: schema.add_bytes_field("whole", STORED),
            schema: schema.build(),
        }
    }

    pub fn having(&self, attribute: Attribute, id: &Id) -> Term {
        Term::from_field_text(self.label, &label(attribute, id))
    }

    pub fn priced_in(&self, currency: Currency) -> Term {
        Term::from_field_text(self.label, &currency_label(currency))
    }

    pub fn on_sale(&self) -> Term {
        Term::from_field_text(self.label, ON_SALE)
    }

    /// `None` for a product that no type can list.
    pub fn document(&self, product: &Product) -> Option<TantivyDocument> {
        let mut document = (product.active && product.coupons_allowed).then(TantivyDocument::new)?;
        let named = [
            (Attribute::Product, std::slice::from_ref(&product.id)),
            (Attribute::Seller, product.seller_id.as_slice()),
            (Attribute::Brand, product.brand_id.as_slice()),
            (Attribute::Category, &product.categories),
            (Attribute::Tag, &product.tags),
        ];
        let labels = named.into_iter().flat_map(|(attribute, ids)| ids.iter().map(move |id| label(attribute, id)));
        for label in labels.chain([currency_label(product.currency)]).chain(product.on_sale.then(|| ON_SALE.into())) {
            document.add_text(self.label, label);
        }
        let shelf = product.categories.iter().map(Id::as_str).collect::<Vec<_>>().join(SEPARATOR);
        document.add_text(self.words, fold(&product.name));
        document.add_bytes(self.id, product.id.as_bytes());
        document.add_bytes(self.brand, product.brand_id.as_deref().unwrap_or_default().as_bytes());
        document.add_bytes(self.shelf, shelf.as_bytes());
        document.add_u64(self.price, product.price.0);
        document.add_i64(self.listed_at, product.listed_at.millis());
        document.add_bytes(self.whole, &postcard::to_stdvec(product).expect("a product can be encoded"));
        Some(document)
    }

    pub fn product(&self, document: &TantivyDocument) -> tantivy::Result<Product> {
        let whole = document.get_first(self.whole).and_then(|value| value.as_bytes()).unwrap_or_default();
        postcard::from_bytes(whole).map_err(|error| TantivyError::InternalError(error.to_string()))
    }
}
